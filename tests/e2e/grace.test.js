// shutdown_grace: the time that a server gets between the end of its input and SIGTERM.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { Cloud, Daemon, FIXTURE_SERVER, HttpFence, Process, ROOT, RawSession, Scratch, waitFor } from './lib/index.js';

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

  test('a second signal cuts it short', async (t) => {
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
