import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { test } from 'node:test';
import {
  Daemon, FORKFENCE, NOBODY, Process, Scratch, Session, assertStopped, assertUntouched, callLimits, forkfence,
  notesOf, runToEnd, shellQuote, waitFor, workloadArgv,
} from './lib/index.js';

/** A call whose process waits for the file "done". */
async function busy(session, mode = 'idle') {
  const result = session.work(mode, { ready: 'job', until: 'done' });
  return { result, job: await Process.announced(session.scratch, 'job') };
}

test('ps --json shows sessions, calls and processes, with usage against limits', async (t) => {
  const daemon = await Daemon.open(t);
  const limits = callLimits({ processes: 32, memory: '128MiB' });
  const session = await daemon.session({ uid: NOBODY, flags: ['--name', 'shell'], ...limits });
  const { result, job } = await busy(session, 'allocate 40');
  const [listed, ...others] = await daemon.list({ uid: NOBODY });
  const [call] = listed.calls;
  const process = listed.processes.find(({ pid }) => pid === job.pid);
  const keys = (object) => Object.keys(object).join(' ');

  assert.deepEqual(others, []);
  assert.equal(keys(listed), 'id name grant uid command state observe usage limits calls processes policy');
  assert.equal(keys(call), 'id tool state duration_ms waited_ms usage limits');
  assert.equal(keys(process), 'pid ppid call evidence candidates container memory_bytes command');
  assert.deepEqual([listed.name, listed.uid, listed.state, listed.usage.processes], ['shell', NOBODY, 'open', 2]);
  assert.deepEqual([call.tool, call.state, call.usage.processes], ['work', 'running', 1]);
  assert.deepEqual([call.limits.processes, call.limits.memory_bytes, call.limits.cpu_ms], [32, 128 * 2 ** 20, null]);
  assert.deepEqual([process.call, process.evidence, process.command.at(-1)], [call.id, 'match', '40']);
  for (const bytes of [process.memory_bytes, call.usage.memory_bytes]) assert.ok(Math.abs(bytes / 2 ** 20 - 40) < 4);
  assert.equal(listed.processes.find(({ pid }) => pid !== job.pid).evidence, 'server');

  session.scratch.write('done');
  await result;
  assert.deepEqual((await daemon.list())[0].calls, []);
});

test("ps fits 80 columns, masks secrets, and makes other people's text harmless", async (t) => {
  const daemon = await Daemon.open(t);
  const name = `\x1b[2J\n\u202e${'wide'.repeat(40)}`;
  const session = await daemon.session({ uid: NOBODY, flags: ['--name', name], ...callLimits({ processes: 32 }) });
  await session.steps('\x1b]0;x\x07', [{ start: ['sh', '-c', 'sleep 15; :', '--token=hunter2', '\x1b[31m'] }]);
  await waitFor('both processes', async () => (await daemon.list())[0].processes.at(-1).command?.[0] === 'sleep');
  const { stdout } = await daemon.command(['ps']);
  const lines = stdout.trimEnd().split('\n');

  assert.equal(lines.length, 6, stdout);
  for (const line of lines) assert.match(line, /^[ -~]{1,80}$/);
  assert.match(lines[0], /^ID +PROCESSES +MEMORY +STATE +NAME$/);
  assert.match(lines[1], /^\w{12} +3\/\d+ +[\d.]+M\/[\d.]+[MGT] +open +nobody: .*\.\.\.$/);
  assert.match(lines[3], /^\w{12}-1 +2\/32 .* answered /);
  assert.match(lines[4], /^ {2}pid \d+ .* alone +sh -c sleep 15; : --token=\*/);
  assert.doesNotMatch(JSON.stringify(await daemon.list()), /hunter2/);
});

test('ps uses bold on a terminal, unless NO_COLOR is set', async (t) => {
  const daemon = await Daemon.open(t);
  await daemon.session();
  const onTerminal = async (NO_COLOR) => {
    const argv = ['script', '-qec', shellQuote([FORKFENCE, 'ps', '--socket', daemon.socket]), '/dev/null'];
    return (await runToEnd(argv, { env: { ...process.env, TERM: 'xterm', NO_COLOR } })).stdout;
  };

  assert.ok((await onTerminal('')).includes('\x1b[1m'));
  assert.match(await onTerminal('1'), /^[ -~\r\n]+ open [ -~\r\n]+$/);
});

test('kill stops one call, tells the agent and the audit log, and the session goes on', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, flags: ['--observe'] });
  const { result, job } = await busy(session);
  const [{ id }] = (await daemon.list())[0].calls;

  assert.equal((await daemon.command(['kill', id], { uid: NOBODY })).status, 0);
  assertStopped(await result, 'an operator stopped this call');
  await job.gone();
  assertUntouched(await session.work('fork 3'));
  assert.equal((await daemon.audit.event('kill', { call: id })).uid, NOBODY);
  assert.equal((await daemon.audit.event('call.end', { call: id })).outcome, 'stopped');
});

test('kill of a call that was answered ends its processes, and the next result says so', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY });
  await session.background('escape', { ready: 'job' });
  const job = await Process.announced(session.scratch, 'job');

  await daemon.command(['kill', (await daemon.list())[0].calls[0].id]);
  await job.gone();
  const next = await session.call('work');
  assert.match(notesOf(next).join(), /an operator stopped this call.* an earlier call/);
  assert.ok(!next.isError);
});

test('kill ends a session, even with what its policy would keep', async (t) => {
  const daemon = await Daemon.open(t);
  const policy = { resources: { session: { on_session_end: 'keep' } } };
  const session = await daemon.rawSession({ uid: NOBODY, policy });
  await session.background('escape', { ready: 'kept' });
  const kept = await Process.announced(session.scratch, 'kept');
  const { result } = await busy(session);
  const [{ id }] = await daemon.list();

  assert.equal((await daemon.command(['kill', id])).status, 0);
  assertStopped(await result, 'an operator stopped the session');
  assert.equal((await session.exited).status, 1);
  assert.match(session.stderr, /an operator stopped the session/);
  await kept.gone();
  await daemon.audit.event('kill', { session: id, call: null, uid: 0 });
});

test('kill ends what an ended session has kept', async (t) => {
  const daemon = await Daemon.open(t);
  const scratch = new Scratch();
  const flags = ['--limit', 'on_session_end=keep', '--tool', 'work'];
  const escape = `${shellQuote(workloadArgv('escape', scratch, { ready: 'kept' }))} >/dev/null 2>&1 &`;
  await daemon.command(['exec', ...flags, '--', 'sh', '-c', escape]);
  const kept = await Process.announced(scratch, 'kept');
  const [{ id, state }] = await daemon.list();

  assert.equal(state, 'ended');
  await daemon.command(['kill', id]);
  await kept.gone();
});

test('--state finds the private daemons that use it, and no other', async (t) => {
  const scratch = new Scratch();
  const open = (name, state, ...flags) =>
    Session.open(t, { flags: ['--name', name, '--state', scratch.path(state), ...flags] });
  const sessions = [await open('a', 'ours'), await open('b', 'ours', '--no-probe'), await open('c', 'theirs')];
  const ask = (...args) => forkfence([...args, '--state', scratch.path('ours')]);
  const listed = JSON.parse((await ask('ps', '--json')).stdout).sessions.sort((x, y) => x.name.localeCompare(y.name));

  assert.deepEqual(listed.map(({ name }) => name), ['a', 'b']);
  assert.equal(listed[1].limits, null);
  for (const [i, { id }] of listed.entries()) {
    assert.equal((await ask('kill', id)).status, 0);
    await sessions[i].gate.gone();
  }
  assertUntouched(await sessions[2].call('work'));
});

test('with no daemon on a --state, ps lists nothing', async () => {
  const scratch = new Scratch();
  mkdirSync(scratch.path('state'));
  const { status, stdout } = await forkfence(['ps', '--json', '--state', scratch.path('state')]);
  assert.deepEqual([status, JSON.parse(stdout)], [0, { v: 1, sessions: [] }]);
});

test('ps and kill name what is wrong, and exit with 2', async (t) => {
  const daemon = await Daemon.open(t);
  const none = daemon.scratch.path('none');
  daemon.process.kill('SIGSTOP');
  for (const [args, message] of [
    [['ps', '--socket', none], /cannot reach a daemon/],
    [['ps', '--state', none], /cannot use --state/],
    [['ps', '--socket', none, '--state', none], /give one/],
    [['ps', '--socket', none, 'extra'], /unexpected argument "extra"/],
    [['kill', '--socket', none], /ID is missing/],
    [['kill', '--socket', none, '--json', 'id'], /unknown option --json/],
    [['ps', '--socket', daemon.socket], /gave no answer/],
  ]) {
    const { status, stdout, stderr } = await forkfence(args);
    assert.match(stderr, message);
    assert.deepEqual([status, stdout], [2, '']);
  }
});
