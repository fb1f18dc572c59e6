// Each part, when it can open no more files.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { test } from 'node:test';
import {
  Daemon, Fence, FORKFENCE, HttpFence, INITIALIZE, Process, RawSession, SOAK_SERVER, Scratch, assertDenied, assertStopped,
  assertUntouched, callLimits, runToEnd, textOf, toolCall, waitFor,
} from './lib/index.js';

/** Lets the process open only so many more files. Gives a function that undoes this. */
function starve(process, left = 0) {
  const set = (soft) => execFileSync('prlimit', ['--pid', `${process.pid}`, `--nofile=${soft}:`]);
  const [, before] = readFileSync(`/proc/${process.pid}/limits`, 'utf8').match(/open files +(\d+)/);
  const used = new Set(process.descriptors().map(({ fd }) => fd));
  let limit = 0;
  while (used.has(limit) || left-- > 0) limit++;
  set(limit);
  return () => set(before);
}

/** A process that spins never goes to sleep of its own accord. */
async function assertSleeps(process) {
  const [sleeps, ticks] = [process.status('voluntary_ctxt_switches'), process.ticks];
  await waitFor('it to sleep', () => process.status('voluntary_ctxt_switches') >= sleeps + 3);
  assert.ok(process.ticks - ticks < 10, `it used ${process.ticks - ticks} ticks`);
}

test('a command that starts with too few descriptors says so, and runs nothing', async () => {
  const scratch = new Scratch();
  const { argv } = new Fence({ server: ['touch', scratch.path('ran')] });
  const daemon = [FORKFENCE, 'daemon', ...new Daemon().flags];
  for (const [command, limit] of [[argv, 5], [argv, 12], [argv, 36], [daemon, 12]]) {
    const { status, stderr } = await runToEnd(['prlimit', `--nofile=${limit}`, ...command]);
    assert.match(stderr, /^forkfence: .*raise the limit \(ulimit -n\)\n$/);
    assert.equal(status, 2);
  }
  assert.ok(!scratch.has('ran'));
});

test('a daemon keeps its last descriptors for the sessions that it has, and tells a new gate why', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.rawSession(callLimits({ timeout: '300ms' }));
  const feed = starve(daemon.process, 20);

  const refused = await runToEnd(new Fence({ daemon, server: ['echo', 'ran'] }).argv);
  assert.deepEqual([refused.status, refused.stdout], [2, '']);
  assert.match(refused.stderr, /the daemon has too many open files/);
  assert.match((await daemon.command(['ps'])).stderr, /the daemon has too many open files/);
  assertStopped(await session.work('idle', { until: 'never' }), 'time');
  await daemon.audit.event('call.end', { outcome: 'stopped' });
  assert.equal(daemon.stderr.match(/too many open files/g).length, 1);

  feed();
  assertUntouched(await (await daemon.rawSession()).call('work'));
});

test('a daemon with no descriptor at all says so, does not spin, and catches up', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.rawSession(callLimits({ processes: 10, on_limit: 'refuse' }));
  session.send(toolCall('doomed', 'work', { steps: [{ run: ['sh', '-c', `echo $$ >${session.scratch.path('job')}; exec sleep 20`] }] }));
  const job = await Process.announced(session.scratch, 'job');
  const feed = starve(daemon.process);

  session.send({ method: 'notifications/cancelled', params: { requestId: 'doomed' } });
  await waitFor('word of the kill', () => daemon.stderr.includes('too many open files to kill a process'));
  assert.match(textOf(await session.work('fork 50')), /ran=9\n[^]*limit of 10 processes/);
  const waiting = daemon.rawSession({ server: [SOAK_SERVER] });
  await waitFor('word of the connection', () => daemon.stderr.includes('new connections are refused'));
  await assertSleeps(daemon.process);

  feed();
  await job.gone();
  assertUntouched(await (await waiting).call('work'));
});

test('a daemon with no descriptor survives the first task of a worker thread', async (t) => {
  const daemon = await Daemon.open(t);
  const socket = connect(daemon.socket);
  let answers = '';
  t.after(() => socket.destroy());
  socket.on('data', (data) => (answers += data));
  socket.write('{"op":"list"}\n');
  await waitFor('the list', () => answers.includes('"done"'));
  const feed = starve(daemon.process);

  answers = '';
  socket.write('{"op":"events"}\n');
  await waitFor('the answer about the log', () => answers.endsWith('\n'));
  assert.match(answers, /Too many open files/);

  feed();
  assertUntouched(await (await daemon.rawSession()).call('work'));
  assert.match((await daemon.command(['events', '--json'])).stdout, /session.start/);
});

test('a gate with no descriptor goes on, and never under a ceiling that has been replaced', async (t) => {
  const daemon = await Daemon.open(t, { policy: {} });
  const session = await daemon.rawSession(callLimits({ processes: 10 }));
  const feed = starve(session.gate);
  (await Promise.all([1, 2, 3].map(() => session.work('fork 3')))).forEach(assertUntouched);
  assertStopped(await session.work('fork 50', { until: 'never' }), 'processes');

  const ceiling = { tools: { secret: { action: 'deny' } } };
  await daemon.reload(ceiling);
  await session.request('ping');
  assert.match(textOf(await session.call('secret')), /refused secret: the gate had too many open files/);

  feed();
  await daemon.reload(ceiling);
  await session.request('ping');
  assertDenied(await session.call('secret'), /ceiling/);
  assertUntouched(await session.call('work'));
});

test('a gate with no descriptor still ends its session and what that started', async (t) => {
  const session = RawSession.open(t);
  await session.initialize();
  await session.background('escape', { ready: 'job' });
  const job = await Process.announced(session.scratch, 'job');
  starve(session.gate);
  assert.equal((await session.close()).status, 0);
  assert.ok(!job.alive);
});

test('a proxy that runs out at any step of a new session says why, does not spin, and recovers', async (t) => {
  const proxy = await HttpFence.open(t, { server: [SOAK_SERVER] });
  const count = () => proxy.gate.descriptors().length;
  const idle = count();
  let feed = starve(proxy.gate);
  const waiting = proxy.ask({ method: 'GET', path: '/healthz' });
  await waitFor('word of the connection', () => /cannot accept connections.*Too many open files/.test(proxy.stderr));
  await assertSleeps(proxy.gate);
  feed();
  assert.equal((await waiting).status, 200);

  let left = 1;
  for (; ; left++) {
    await waitFor('the descriptors to be closed', () => count() === idle);
    feed = starve(proxy.gate, left);
    const { reply } = await proxy.ask({ body: INITIALIZE });
    feed();
    if (reply.result) break;
    assert.match(reply.error.message, /Too many open files/);
  }
  assert.ok(left > 3);
  assert.deepEqual((await proxy.ask({ headers: await proxy.initialize(), body: toolCall(1, 'work') })).reply.result, { content: [] });
});
