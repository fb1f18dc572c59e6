// shutdown_grace: the time that a server gets between the end of its input and SIGTERM.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Cloud, Daemon, FIXTURE_SERVER, Fence, HttpFence, Process, ROOT, RawSession, SDK_PYTHON, Scratch, runToEnd, waitFor,
} from './lib/index.js';
import { Terminal } from './lib/terminal.js';

const graceOf = (limit) => ({ resources: { session: { shutdown_grace: limit } } });

/** A server that goes on after the end of its input until the file `finish` exists, for at most 19 s. */
function saving({ seconds = 0, server = FIXTURE_SERVER, ...options } = {}) {
  const scratch = new Scratch();
  const script = `cd "$0"; trap ': >terminated; exit 9' TERM; "$@"; echo $$ >saving; sleep ${seconds}
    for i in $(seq 380); do [ -e finish ] && : >saved && exit 0; sleep 0.05; done`;
  return { scratch, server: ['sh', '-c', script, scratch.directory, ...server], ...options };
}

async function open(t, options) {
  const session = RawSession.open(t, saving(options));
  await session.initialize();
  return session;
}

async function assertSaved({ scratch, audit }) {
  const { reaped } = await waitFor('the end of the session', () => audit.events('session.end')[0], 20_000);
  assert.deepEqual([scratch.has('saved'), scratch.has('terminated'), reaped], [true, false, 0]);
  assert.deepEqual(audit.events('limit'), []);
}

async function assertRanOut({ scratch, audit }, seconds) {
  await audit.event('session.end');
  // With no probe, the gate sends the signals itself, after the daemon has logged the end.
  await scratch.until('terminated');
  assert.ok(!scratch.has('saved'));
  assert.deepEqual(audit.events('limit').map(({ limit, max, action, level }) => [limit, max, action, level]), [
    ['shutdown_grace', seconds, 'kill', 'session'],
  ]);
}

describe('shutdown_grace', { concurrency: 3 }, () => {
  for (const [how, end] of [
    ['the client closes stdin', (session) => session.child.stdin.end()],
    ['the client closes stdout', (session) => session.child.stdout.destroy()],
    ['the gate gets SIGTERM', (session) => session.gate.kill('SIGTERM')],
    ['the gate gets SIGKILL', (session) => session.gate.kill()],
  ]) {
    test(`a server has longer than the default to save when ${how}`, async (t) => {
      const session = await open(t, { policy: graceOf('1h'), seconds: 3 });
      session.scratch.write('finish');
      end(session);
      await assertSaved(session);
      assert.equal(session.stderr, '');
    });
  }

  for (const flags of [[], ['--no-probe'], ['--observe']]) {
    test(`stderr and the log say that the default ran out, with [${flags}]`, async (t) => {
      const session = await open(t, { flags });
      session.child.stdin.end();
      await assertRanOut(session, 2);
      await waitFor('the reason', () => /did not exit within its shutdown_grace of 2s/.test(session.stderr));
    });
  }

  test('stderr and the log say that a server outlasted SIGTERM', async (t) => {
    const session = RawSession.open(t, { serverFlags: ['--stubborn'] });
    await session.initialize();
    session.gate.kill('SIGTERM');
    assert.equal((await session.audit.event('session.end')).killed, 1);
    await waitFor('the reason', () => /killed 1 process that still ran 2 s after SIGTERM/.test(session.stderr));
  });

  test('the daemon logs that it ran out after the gate was killed', async (t) => {
    const session = await open(t, { flags: ['--session-limit', 'shutdown_grace=1.5s'] });
    session.gate.kill();
    await assertRanOut(session, 1.5);
  });

  for (const pipes of [['stdin', 'stdout'], ['stdout', 'stdin'], ['stdout']]) {
    test(`the default holds when a client that dies closes ${pipes.join(' and then ')}`, async (t) => {
      const session = await open(t);
      for (const pipe of pipes) session.child[pipe].destroy();
      await assertRanOut(session, 2);
      await waitFor('the reason', () => /shutdown_grace of 2s/.test(session.stderr));
    });
  }

  test('a signal ends the default, though the client has closed both pipes', async (t) => {
    const session = await open(t);
    session.child.stdout.destroy();
    session.child.stdin.end();
    await session.scratch.until('saving');
    session.gate.kill('SIGTERM');
    await session.scratch.until('terminated');
    await session.audit.event('session.end');
    assert.deepEqual(session.audit.events('limit'), []);
  });

  test('it outlasts SIGINT, SIGTERM and SIGKILL, which Claude Code sends in turn', async (t) => {
    const session = await open(t, { policy: graceOf('1h'), seconds: 3 });
    session.scratch.write('finish');
    session.gate.kill('SIGINT');
    await session.scratch.until('saving');
    session.gate.kill('SIGTERM');
    await sleep(400);
    session.gate.kill();
    await assertSaved(session);
  });

  for (const [name, launcher, shared] of [
    ['a private daemon', []],
    ["the host's daemon", [], true],
    ['a launcher before the gate', ['sh', '-c', 'trap : TERM; "$@"; exit', 'sh']],
    ['a launcher that passes SIGTERM on', ['timeout', '--foreground', '60']],
  ]) {
    test(`it outlasts SIGTERM and SIGKILL to the gate's process group, which Codex sends, with ${name}`, async (t) => {
      const daemon = shared ? await Daemon.open(t) : undefined;
      const session = await open(t, { policy: graceOf('1h'), seconds: 3, detached: true, launcher, daemon });
      session.scratch.write('finish');
      session.signalGroup('SIGTERM');
      await session.scratch.until('saving');
      await sleep(400);
      session.signalGroup('SIGKILL');
      await assertSaved(session);
    });
  }

  test("it outlasts the signals of Python's SDK", async () => {
    const fence = new Fence(saving({ policy: graceOf('1h') }));
    // The server would otherwise hold the client's stderr, whose end runToEnd() waits for.
    const gate = ['sh', '-c', 'exec "$@" 2>/dev/null', 'sh', ...fence.argv];
    const { status, stderr } = await runToEnd([SDK_PYTHON, join(ROOT, 'tests/fixtures/typed-client.py'), '[]', ...gate]);
    assert.equal(status, 0, stderr);
    fence.scratch.write('finish');
    await assertSaved(fence);
  });

  test("the daemon ends a server at the end of it, after a SIGKILL of the gate's process group", async (t) => {
    const session = await open(t, { policy: graceOf('1s'), detached: true });
    session.signalGroup('SIGKILL');
    await assertRanOut(session, 1);
  });

  test("with --no-probe, a SIGKILL of the gate's process group leaves no server behind", async (t) => {
    const session = await open(t, { policy: graceOf('1h'), flags: ['--no-probe'], detached: true });
    session.child.stdin.end();
    const server = await Process.announced(session.scratch, 'saving');
    session.signalGroup('SIGKILL');
    await server.gone();
  });

  for (const [name, client] of [['a pipeline', 'sleep 19 | "$@"'], ['a job with its input from another process', 'set -m; "$@" < <(sleep 19)']]) {
    test(`a server with a stated grace can prompt on the terminal, in ${name}`, async (t) => {
      const fence = new Fence({ policy: graceOf('1h'), server: ['sh', '-c', 'echo who >/dev/tty; read name </dev/tty; echo "hello $name"'] });
      const terminal = new Terminal(t, ['bash', '-c', `${client}; exit`, 'bash', ...fence.argv]);
      await terminal.shows(/^who$/m, 20_000);
      terminal.press('you', 'Enter');
      await terminal.shows(/^hello you$/m);
    });
  }

  test('a repeat of a signal by another sender cuts it short after a second', async (t) => {
    const session = await open(t, { policy: graceOf('unlimited') });
    session.gate.kill('SIGTERM');
    await session.scratch.until('saving');
    await sleep(1000);
    await runToEnd(['sh', '-c', `kill ${session.gate.pid}`]);
    await session.scratch.until('terminated');
  });

  test('a repeat of a signal cuts it short', async (t) => {
    const session = await open(t, { policy: graceOf('unlimited') });
    session.gate.kill('SIGTERM');
    await session.scratch.until('saving');
    session.gate.kill('SIGTERM');
    await session.scratch.until('terminated');
  });

  test('an operator cuts it short after the gate was killed', async (t) => {
    const daemon = await Daemon.open(t);
    const session = await daemon.rawSession(saving({ policy: graceOf('unlimited') }));
    session.gate.kill();
    const server = await Process.announced(session.scratch, 'saving');
    await waitFor('the session to be ending', async () => (await daemon.list())[0].state === 'ending');
    assert.ok(server.alive);
    await daemon.command(['kill', (await daemon.audit.event('session.start')).session]);
    await session.scratch.until('terminated');
  });

  for (const order of ['before', 'after']) {
    test(`it holds when the gate is killed ${order} a restart of the daemon`, async (t) => {
      const daemon = await Daemon.open(t);
      const session = await daemon.rawSession(saving({ policy: graceOf('1h'), seconds: 3 }));
      if (order === 'after') await daemon.restart('SIGKILL');
      session.gate.kill();
      await waitFor('the session to be ending', async () => (await daemon.list())[0].state === 'ending');
      if (order === 'before') await daemon.restart('SIGKILL');
      session.scratch.write('finish');
      await assertSaved(session);
    });
  }

  test("it begins once the daemon has destroyed a killed gate's sandboxes", async (t) => {
    const cloud = await Cloud.open(t);
    const session = await open(t, {
      policy: join(ROOT, 'policies/cloud_sandbox_create.json'), flags: ['--session-limit', 'shutdown_grace=1h'], server: cloud.server, seconds: 3,
    });
    await session.call('cloud_sandbox_create', { name: 'a', timeout_minutes: 5 });
    assert.equal(cloud.live.size, 1);
    session.scratch.write('finish');
    session.gate.kill();
    await assertSaved(session);
    assert.equal(cloud.live.size, 0);
  });

  test('the ceiling shortens it, even under --observe', async (t) => {
    const daemon = await Daemon.open(t, { policy: graceOf('1s') });
    const session = await daemon.rawSession(saving({ policy: graceOf('1h'), flags: ['--observe'] }));
    session.child.stdin.end();
    await assertRanOut(session, 1);
  });

  test('a session of the proxy gets it', async (t) => {
    const proxy = await HttpFence.open(t, saving({ policy: graceOf('1h'), seconds: 3 }));
    proxy.scratch.write('finish');
    await proxy.ask({ method: 'DELETE', headers: await proxy.initialize() });
    await assertSaved(proxy);
  });

  test('a proxy that stops waits for it', async (t) => {
    const proxy = await HttpFence.open(t, saving({ policy: graceOf('1h'), seconds: 3 }));
    proxy.scratch.write('finish');
    await proxy.initialize();
    proxy.gate.kill('SIGTERM');
    await assertSaved(proxy);
    await proxy.gate.gone();
  });

  test('the proxy says when it ran out', async (t) => {
    const proxy = await HttpFence.open(t, saving({ policy: graceOf('1s') }));
    await proxy.ask({ method: 'DELETE', headers: await proxy.initialize() });
    await assertRanOut(proxy, 1);
    await waitFor('the reason', () => /shutdown_grace of 1s/.test(proxy.stderr));
  });
});
