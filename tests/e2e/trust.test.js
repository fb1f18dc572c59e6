import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import {
  Daemon, ENROL, FORKFENCE, NOBODY, Process, STRANGER, Scratch, Session, asUser, assertDenied, assertUntouched,
  forkfence, reported, runToEnd, textOf, waitFor, workloadArgv,
} from './lib/index.js';

const twice = (scope) => ({ tools: { work: { limits: [{ counter: 'calls', window: 'hour', max: 2, scope }] } } });

test("a user cannot enrol a process that is not the gate's child", async (t) => {
  const daemon = await Daemon.open(t);
  for (const uid of [STRANGER, NOBODY]) {
    const scratch = new Scratch(uid);
    const [program, ...args] = asUser(uid, workloadArgv('idle', scratch, { ready: 'up', until: 'done' }));
    spawn(program, args, { stdio: 'ignore' });
    const bystander = await Process.announced(scratch, 'up');
    t.after(() => bystander.kill());
    const { stdout } = await runToEnd(asUser(NOBODY, [ENROL, daemon.socket, `${bystander.pid}`]));

    assert.deepEqual(stdout.trim().split('\n').map((line) => JSON.parse(line).op), ['opened', 'error']);
    await daemon.idle();
    assert.ok(bystander.alive);
  }
});

for (const [whose, ceiling, policy] of [
  ['own grant', undefined, twice('grant')], ['own global', undefined, twice('global')], ["ceiling's", twice('grant')],
]) {
  test(`a user cannot use up another's ${whose} counter`, async (t) => {
    const daemon = await Daemon.open(t, { policy: ceiling });
    for (const uid of [STRANGER, NOBODY]) {
      const session = await daemon.session({ uid, policy, flags: ['--name', 'shell', '--grant', 'nobody'] });
      assertUntouched(await session.call('work'));
      assertUntouched(await session.call('work'));
      assertDenied(await session.call('work'), /rate limit/);
    }
  });
}

test("a user cannot see or kill another's session or call", async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY });
  await daemon.session({ uid: STRANGER });
  const result = session.work('idle', { ready: 'up', until: 'done' });
  await Process.announced(session.scratch, 'up');
  const owners = async (uid) => (await daemon.list({ uid })).map((listed) => listed.uid);
  const [{ id, calls }] = await daemon.list({ uid: NOBODY });

  assert.deepEqual(await owners(STRANGER), [STRANGER]);
  assert.deepEqual(await owners(), [NOBODY, STRANGER]);
  for (const target of [id, calls[0].id, 'ffffffffffff']) {
    const { status, stderr } = await daemon.command(['kill', target], { uid: STRANGER });
    assert.equal(status, 1);
    assert.match(stderr, new RegExp(`^forkfence: ${target} not found; [^\n]*\n$`));
  }
  session.scratch.write('done');
  assertUntouched(await result);
});

test('a fenced process cannot kill, even as root or from the fence of another daemon', async (t) => {
  const daemon = await Daemon.open(t);
  const victim = await daemon.session({ uid: NOBODY });
  const kill = [FORKFENCE, 'kill', '--socket', daemon.socket, (await daemon.list())[0].id];
  const exec = ['exec', '--tool', 'work'];

  for (const { status, stderr } of [
    await daemon.command([...exec, '--', ...kill], { uid: NOBODY }),
    await daemon.command([...exec, '--', ...kill]),
    await forkfence([...exec, '--state', new Scratch().path('state'), '--', ...kill]),
  ]) {
    assert.match(stderr, /a fenced process may not/);
    assert.equal(status, 1);
  }
  assertUntouched(await victim.call('work'));
});

test("a process in the host's fence cannot kill a private daemon's session", async (t) => {
  const daemon = await Daemon.open(t);
  const state = ['--state', new Scratch().path('state')];
  const victim = await Session.open(t, { flags: state });
  const [{ id }] = JSON.parse((await forkfence(['ps', '--json', ...state])).stdout).sessions;
  const { status, stderr } = await daemon.command(['exec', '--tool', 'work', '--', FORKFENCE, 'kill', ...state, id]);

  assert.match(stderr, /a fenced process may not/);
  assert.equal(status, 1);
  assertUntouched(await victim.call('work'));
});

test('a fenced process cannot loosen its limits with --observe', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, flags: ['--limit', 'processes=12'] });
  const inner = [FORKFENCE, 'exec', '--socket', daemon.socket, '--observe', '--tool', 'work', '--'];
  const result = await session.launch([...inner, ...workloadArgv('fork 50')]);

  assert.ok(!(reported(result, 'ran') >= 12));
  assert.match(textOf(result), /limit of 12 processes/);
});

test('nobody but its gate can resume a session', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY });
  const [{ id }] = await daemon.list();
  session.gate.kill('SIGSTOP');
  try {
    await daemon.restart('SIGKILL');
    for (const uid of [STRANGER, NOBODY]) {
      let answer = '';
      process.seteuid(uid);
      const socket = connect(daemon.socket).on('data', (data) => (answer += data));
      process.seteuid(0);
      socket.write(`${JSON.stringify({ op: 'resume', v: 1, session: id, name: 'n', grant: 'g', calls: [] })}\n`);
      await waitFor('an answer', () => answer.includes('\n')).finally(() => socket.destroy());
      assert.equal(JSON.parse(answer.split('\n')[0]).op, 'error');
    }
  } finally {
    session.gate.kill('SIGCONT');
  }
  assertUntouched(await session.call('work'));
});

test("a gate tells nothing to another user's socket", async (t) => {
  const scratch = new Scratch(STRANGER);
  const path = scratch.path('socket');
  let heard = '';
  process.seteuid(STRANGER);
  const server = createServer((socket) => socket.on('data', (data) => (heard += data))).listen(path);
  process.seteuid(0);
  t.after(() => server.close());
  chmodSync(path, 0o777);

  for (const args of [['exec', '--tool', 'work', '--', 'true'], ['ps']]) {
    const { status, stderr } = await runToEnd(asUser(NOBODY, [FORKFENCE, args[0], '--socket', path, ...args.slice(1)]));
    assert.equal(status, 2);
    assert.match(stderr, new RegExp(`belongs to uid ${STRANGER}`));
  }
  assert.equal(heard, '');
});
