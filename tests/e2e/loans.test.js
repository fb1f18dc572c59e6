// Calls that a private daemon lets its gate make without asking.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import {
  Daemon, ECHO_SERVER, RawSession, Scratch, Session, assertStopped, assertUntouched, callLimits, forkfence,
  reported, textOf, waitFor, workloadArgv,
} from './lib/index.js';

const QUIET_CALLS = 20;
const DEBUG = { FORKFENCE_LOG: 'debug' };

const lentCalls = (session) => session.stderr.match(/admitted under a loan/g)?.length ?? 0;

/** A session whose next call of `work` is covered by a loan, and whose daemon has heard of all the earlier ones. */
async function withLoan(t, options) {
  const session = await Session.open(t, { env: DEBUG, ...options });
  let calls = 0;
  await waitFor('a loan', async () => {
    const before = lentCalls(session);
    assertUntouched(await session.call('work'));
    calls++;
    await waitFor("the call's end", () => session.audit.events('call.end').length === calls);
    return lentCalls(session) > before;
  });
  const daemon = session.gate.privateDaemon();
  t.after(() => daemon.kill('SIGCONT'));
  const { session: id } = session.audit.events('session.start')[0];
  return { session, daemon, scratch: session.scratch, calls, next: `${id}-${calls + 1}` };
}

async function stop(daemon) {
  daemon.kill('SIGSTOP');
  await waitFor('the daemon to stop', () => daemon.stopped);
}

test('a call under a loan needs no daemon, and is logged with its true duration', async (t) => {
  const { session, daemon, next } = await withLoan(t);
  await stop(daemon);
  const began = performance.now();
  assertUntouched(await session.call('work'));
  const took = performance.now() - began;
  await waitFor('time to pass', () => performance.now() - began > 2 * took + 100);
  daemon.kill('SIGCONT');

  const end = await session.audit.event('call.end', { call: next });
  assert.equal(end.outcome, 'ok');
  assert.ok(end.duration_ms <= took + 1 && end.reply_ms === end.duration_ms, JSON.stringify({ took, end }));
});

test('a gate whose daemon has stopped reading goes back to asking it, and so refuses calls', async (t) => {
  const { session, daemon } = await withLoan(t);
  await stop(daemon);
  const refused = await waitFor('a refusal', async () => {
    const result = await session.call('work');
    return result.isError && result;
  }, 30_000);
  assert.match(textOf(refused), /the daemon does not answer/);
  daemon.kill('SIGCONT');
});

test('a job under a loan is under the limits of its call from its first instruction', async (t) => {
  const { session, daemon, scratch, next } = await withLoan(t, callLimits({ processes: 0 }));
  await stop(daemon);
  const steps = [{ run: ['touch', scratch.path('ran')] }, { touch: scratch.path('returned') }];
  const result = session.steps('work', steps);
  await scratch.until('returned');
  daemon.kill('SIGCONT');

  assertStopped(await result, 'processes');
  assert.equal(scratch.has('ran'), false);
  assert.deepEqual(session.audit.events('limit').map(({ call }) => call), [next]);
});

test('a job is charged to the last of the calls that the daemon has yet to hear of', async (t) => {
  const { session, scratch, calls } = await withLoan(t, callLimits({ processes: 4 }));
  for (let i = 0; i < QUIET_CALLS; i++) assertUntouched(await session.call('work'));
  const result = await session.steps('work', [{ run: workloadArgv('fork 20', scratch) }]);
  assertStopped(result, 'processes');
  await session.close();

  const { call } = session.audit.events('call.start')[calls + QUIET_CALLS];
  assert.deepEqual(session.audit.events('call.end', { outcome: 'stopped' }).map((end) => [end.call, end.peak_processes]), [[call, 4]]);
  assert.equal(session.audit.events('process.exec', { call })[0].evidence, 'alone');
});

test('a job that begins between two calls is not under their limits', async (t) => {
  const { session, daemon, scratch } = await withLoan(t, callLimits({ processes: 1 }));
  await stop(daemon);
  const late = workloadArgv('fork 5', scratch, { report: 'report' });
  assertUntouched(await session.steps('work', [{ reply: true }, { until: scratch.path('go') }, { run: late }, { touch: scratch.path('done') }]));
  scratch.write('go');
  await scratch.until('done');
  daemon.kill('SIGCONT');
  assertUntouched(await session.call('work'));
  await session.close();

  assert.equal(reported(scratch.read('report'), 'ran'), 5);
  assert.deepEqual(session.audit.events('limit'), []);
  assert.equal(session.audit.events('process.exec').find(({ argv }) => argv.includes('fork')).evidence, 'server');
});

test('a late job that shows an argument of a call under a loan is charged to that call', async (t) => {
  const { session, scratch, next } = await withLoan(t);
  const steps = [{ reply: true }, { until: scratch.path('go') }, { run: ['echo', 'only-this-call-has-it'] }];
  await session.steps('work', steps, { word: 'only-this-call-has-it' });
  await session.call('work');
  scratch.write('go');
  assert.equal((await session.audit.event('process.exec', { evidence: 'match' })).call, next);
});

test('a call under a loan reaches its reply_timeout', async (t) => {
  const { session } = await withLoan(t, callLimits({ reply_timeout: '1s' }));
  assertStopped(await session.steps('work', [{ hang: true }]), 'reply_timeout');
});

test('an operator can stop a call under a loan', async (t) => {
  const { session, next } = await withLoan(t);
  const result = session.steps('work', [{ hang: true }]);
  await session.audit.event('call.start', { call: next });
  assert.equal((await forkfence(['kill', next])).status, 0);
  assert.match(textOf(await result), /an operator stopped this call/);
});

test('a loan covers no other tool', async (t) => {
  const { session, scratch } = await withLoan(t, { policy: { tools: { strict: { resources: { processes: 0 } } } } });
  assertStopped(await session.steps('strict', [{ run: workloadArgv('idle', scratch) }]), 'processes');
});

test('a call that reached the server is logged, though its gate is killed before the daemon has heard of it', async (t) => {
  const { session, daemon, scratch, next } = await withLoan(t);
  await stop(daemon);
  session.steps('work', [{ touch: scratch.path('read') }, { hang: true }]).catch(() => {});
  await scratch.until('read');
  session.gate.kill();
  await session.gate.gone();
  daemon.kill('SIGCONT');
  assert.equal((await session.audit.event('call.end', { call: next })).outcome, 'unanswered');
  assert.equal(session.audit.events('call.start', { call: next }).length, 1);
});

test("the host's daemon lends nothing", async (t) => {
  const session = await (await Daemon.open(t)).session({ env: DEBUG });
  for (let i = 0; i < 2 * QUIET_CALLS; i++) assertUntouched(await session.call('work'));
  await session.close();
  assert.equal(session.stderr.match(/call \d+: admitted$/gm).length, 2 * QUIET_CALLS);
});

/** Makes calls one after another, as fast as it can, until one is denied or `enough` says so. Gives how many passed. */
async function callInTurn(session, enough = () => false) {
  for (let admitted = 0; ; admitted++) {
    if (enough()) return admitted;
    const id = session.messages.length;
    session.send({ id, method: 'tools/call', params: { name: 'work' } });
    while (session.messages.length === id) await once(session.child.stdout, 'data');
    if (session.messages[id].result.isError) return admitted;
  }
}

async function callUntilLent(session) {
  const admitted = await callInTurn(session, () => lentCalls(session));
  assert.ok(lentCalls(session));
  return admitted;
}

const counted = (state, max) => ({
  server: ECHO_SERVER,
  env: DEBUG,
  flags: ['--state', state],
  policy: { tools: { work: { limits: [{ counter: 'n', window: 'hour', max }] } } },
});

test('calls under a loan are logged one after another, each with its start and its end', async (t) => {
  const session = RawSession.open(t, { server: ECHO_SERVER, env: DEBUG });
  const calls = await callInTurn(session, () => session.messages.length === 2000);
  await session.close();
  const logged = session.audit.events().filter(({ call }) => call).map(({ event, call }) => `${event} ${call.split('-')[1]}`);
  const expected = Array.from({ length: calls }, (_, i) => [`call.start ${i + 1}`, `call.end ${i + 1}`]).flat();
  assert.deepEqual([...logged].sort(), expected.sort());
  const lent = [...session.stderr.matchAll(/call (\d+): admitted under a loan/g)].map(([, number]) => Number(number));
  assert.ok(lent.length);
  for (const number of lent) assert.ok(logged.indexOf(`call.end ${number - 1}`) < logged.indexOf(`call.start ${number}`));
});

test('sessions that race with permits admit exactly the max', async (t) => {
  const options = counted(new Scratch().path('state'), 3000);
  const sessions = Array.from({ length: 3 }, () => RawSession.open(t, options));
  const first = await Promise.all(sessions.map(callUntilLent));
  const rest = await Promise.all(sessions.map((session) => callInTurn(session)));
  assert.equal([...first, ...rest].reduce((sum, count) => sum + count), 3000);
});

test('a daemon that is killed while it has permits gives no call back, and over-counts by at most 1%', async (t) => {
  const options = counted(new Scratch().path('state'), 2000);
  const first = RawSession.open(t, options);
  const daemon = await waitFor('the daemon', () => first.gate.privateDaemon());
  let admitted = await callUntilLent(first);
  daemon.kill();
  await daemon.gone();
  admitted += await callInTurn(RawSession.open(t, options));
  assert.ok(admitted <= 2000 && admitted >= 1980, `${admitted} of 2000`);
});

test('a counter that another tool has with a smaller max gets no permits', async (t) => {
  const limits = (max) => ({ limits: [{ counter: 'n', window: 'hour', max }] });
  const policy = { tools: { work: limits(100_000), rare: limits(300) } };
  const session = RawSession.open(t, { server: ECHO_SERVER, env: DEBUG, policy });
  await callInTurn(session, () => session.messages.length === 200);
  await session.close();
  assert.equal(session.stderr.match(/call \d+: admitted$/gm).length, 200);
});
