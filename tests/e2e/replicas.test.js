import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import {
  Cloud, Daemon, RawSession, Redis, Scratch, assertDenied, assertUntouched, clearOfMidnight, forkfence, textOf, waitFor,
} from './lib/index.js';

/** Answers at once: with a JSON-RPC error if the request has the word "refuse", and else with an empty result. */
const ECHO = ['sed', '-u', '/refuse/s/"method".*/"error":{"code":1,"message":"no"}}/; s/"method".*/"result":{"content":[]}}/'];
const COMMANDS = ['get', 'set', 'del', 'watch', 'unwatch', 'multi', 'exec', 'time', 'select'];
const CREATE = 'cloud_sandbox_create';

const limit = (max, more) => ({ counter: 'n', window: 'hour', max, scope: 'global', ...more });
const counted = (...limits) => ({ tools: { work: { limits } } });
const passed = (results) => results.filter(({ isError }) => !isError).length;
const callMany = (session, count, tool = 'work') => Promise.all(Array.from({ length: count }, () => session.call(tool)));
const race = async (sessions, count, tool) => (await Promise.all(sessions.map((one) => callMany(one, count, tool)))).flat();
const replica = (t, url, policy, flags = []) =>
  RawSession.open(t, { policy, server: ECHO, audit: false, flags: ['--no-probe', '--counters', url, ...flags] });

function assertUnavailable(result, reason) {
  assert.ok(result.isError);
  assert.match(textOf(result), reason);
}

test('two gates admit exactly 10 of 100 racing calls, and a third that starts later admits none', async (t) => {
  const redis = await Redis.open(t);
  const open = () => replica(t, redis.url, counted(limit(10)));
  const sessions = [open(), open()];
  await race(sessions, 1, 'free');
  const results = await race(sessions, 50);
  assert.equal(passed(results), 10);
  results.filter(({ isError }) => isError).forEach((result) => assertDenied(result, /rate limit/));
  await Promise.all(sessions.map((session) => session.close()));
  assertDenied(await open().call('work'), /rate limit/);
  const [key, ...others] = redis.ask('keys', '*');
  assert.deepEqual(others, []);
  assert.match(key, /^forkfence:1:counter:/);
  const life = Number(redis.ask('ttl', key));
  assert.ok(life > 3000 && life <= 3600, `${life}`);
});

test('a call takes all of its counters or none, and a grant is only data', async (t) => {
  const redis = await Redis.open(t);
  const policy = counted(limit(5), limit(3, { counter: 'g', scope: 'grant' }), limit(2, { counter: 's', scope: 'session' }));
  const admitted = [];
  for (const grant of ['a %s\r\nFLUSHALL', 'a %s\r\nFLUSHALL', 'a', 'a'])
    admitted.push(passed(await callMany(replica(t, redis.url, policy, ['--grant', grant]), 4)));
  assert.deepEqual(admitted, [2, 1, 2, 0]);
});

test('an amount in a calendar window that one replica gets back is free for another', async (t) => {
  await clearOfMidnight();
  const redis = await Redis.open(t);
  const policy = {
    version: '1',
    tools: { work: { rules: [{
      name: 'budget',
      conditions: [{ path: 'state.work.sum', op: 'lte', value: 10 }],
      state: { counter: 'sum', window: 'day', increment_from: 'args.n' },
    }] } },
  };
  const [first, second] = [replica(t, redis.url, policy), replica(t, redis.url, policy)];
  first.send({ id: 900, method: 'tools/call', params: { name: 'work', arguments: { n: 8, then: 'refuse' } } });
  await waitFor('the error', () => first.messages.some(({ error }) => error?.message === 'no'));
  assertUntouched(await first.call('work', { n: 4 }));
  assertUntouched(await second.call('work', { n: 6 }));
  assert.ok((await second.call('work', { n: 1 })).isError);
});

test('while the store is down or silent, only the calls that need it are refused', async (t) => {
  const redis = await Redis.open(t);
  const daemon = await Daemon.open(t, { flags: ['--counters', redis.url] });
  const open = () => daemon.rawSession({ policy: counted(limit(2), limit(2, { counter: 's', scope: 'session' })), server: ECHO });
  const [session, other] = [await open(), await open()];
  assertUntouched(await session.call('work'));

  await redis.stop();
  assertUnavailable(await session.call('work'), /cannot use the store redis:.*refused/);
  await daemon.audit.event('call.start', { rule: 'state' });
  assertUntouched(await session.call('free'));
  await redis.start();

  redis.process.kill('SIGSTOP');
  let settled = false;
  const waiting = callMany(session, 20).finally(() => (settled = true));
  assertUntouched(await other.call('free'));
  assert.ok(!settled);
  assertUntouched(await session.call('free'));
  (await waiting).forEach((result) => assertUnavailable(result, /cannot use the store.*does not answer/));
  redis.process.kill('SIGCONT');

  await waitFor('a call to pass', async () => !(await session.call('work')).isError);
  assertDenied(await other.call('work'), /rate limit/);
  assert.equal(daemon.stderr.match(/cannot use the store|answers again/g).length, 2);
  assert.deepEqual(JSON.parse((await daemon.command(['sandboxes', '--json'])).stdout).sandboxes, []);
});

test('a user, a password and a database are used, and the password is not shown', async (t) => {
  const redis = await Redis.open(t, ['--user', 'ann', 'on', '>s3/cret', '~forkfence:*', ...COMMANDS.map((name) => `+${name}`)]);
  const at = `127.0.0.1:${redis.port}/3`;
  const scratch = new Scratch();
  scratch.write('password', 's3/cret\n');
  const policy = counted(limit(2));
  const inline = replica(t, `redis://ann:s3%2Fcret@${at}`, policy);
  const filed = replica(t, `redis://ann@${at}`, policy, ['--counters-password', scratch.path('password')]);
  const wrong = replica(t, `redis://ann:cretin@${at}`, policy);
  assert.equal(passed(await race([inline, filed], 2)), 2);
  assert.deepEqual(redis.ask('-n', '3', 'dbsize'), ['1']);
  assertUnavailable(await wrong.call('work'), /does not accept the user and password/);
  for (const { pid } of [inline.gate, ...inline.gate.descendants()])
    assert.doesNotMatch(readFileSync(`/proc/${pid}/cmdline`, 'utf8'), /cret/);
  assert.doesNotMatch(wrong.stderr + JSON.stringify(wrong.messages), /cret/);

  for (const [url, expected] of [[`rediss://:cret@${at}`, /does not support TLS/], [`redis://:cret@${at}x`, /takes redis:/]]) {
    const { status, stderr } = await forkfence(['run', '--counters', url, '--', 'true']);
    assert.equal(status, 2);
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /cret/);
  }
});

async function cloudReplicas(t, more) {
  const [redis, cloud] = [await Redis.open(t), await Cloud.open(t)];
  const vm = { create: { tool: CREATE, id: 'result.id' }, destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' }, ...more };
  const open = async () => {
    const session = RawSession.open(t, { policy: { sandboxes: { vm } }, server: cloud.server, flags: ['--no-probe', '--counters', redis.url] });
    await session.initialize();
    return session;
  };
  return { redis, cloud, open };
}

test('max_live holds across replicas with creations in flight, and a dead replica frees its slots', async (t) => {
  const { redis, cloud, open } = await cloudReplicas(t, { max_live: 3 });
  const doomed = await open();
  cloud.held.POST = true;
  doomed.send({ id: 900, method: 'tools/call', params: { name: CREATE } });
  await cloud.asked('POST');
  const sessions = await Promise.all([open(), open()]);
  const calls = race(sessions, 10, CREATE);
  await waitFor('18 denials', () => sessions.flatMap(({ messages }) => messages).filter(({ result }) => result?.isError).length === 18);
  const all = [doomed.gate, ...doomed.gate.descendants()];
  for (const signal of ['SIGSTOP', 'SIGKILL']) all.forEach((process) => process.kill(signal));
  await doomed.exited;
  cloud.held.POST = false;
  assert.equal(passed(await calls), 2);
  await Promise.all(sessions.map((session) => session.close()));

  const next = await open();
  assert.equal(passed(await callMany(next, 3, CREATE)), 1);
  await redis.stop();
  assertUnavailable(await next.call(CREATE), /sandbox could not be counted: cannot use the store/);
});

test('of the replicas that follow, one destroys an overdue sandbox', async (t) => {
  const { cloud, open } = await cloudReplicas(t, { ttl: '3s', on_session_end: 'keep' });
  const [first, ...next] = await Promise.all([open(), open(), open()]);
  assert.equal(passed(await callMany(first, 3, CREATE)), 3);
  await first.close();
  await cloud.empty();
  await Promise.all(next.map((session) => session.close()));
  assert.equal(cloud.requests.DELETE, 3);
});

test('the slot of a replica on another machine lasts as long as its lease', async (t) => {
  const { redis, open } = await cloudReplicas(t, { max_live: 1 });
  const session = await open();
  assertUntouched(await session.call(CREATE));
  await session.close();
  const [slot] = JSON.parse(redis.ask('get', 'forkfence:1:ledger')).sandboxes;
  const heardAgo = (silence) => redis.ask('set', 'forkfence:1:ledger', JSON.stringify({
    sandboxes: [Object.assign(slot, { 4: 'elsewhere', 8: null })],
    holders: { elsewhere: Date.now() - silence },
  }));
  const next = await open();
  heardAgo(0);
  assertDenied(await next.call(CREATE), /max_live/);
  heardAgo(31_000);
  assertUntouched(await next.call(CREATE));
});

test('a sandbox that is created during an outage is recorded afterwards, and destroyed when its gate is killed', async (t) => {
  const { redis, cloud, open } = await cloudReplicas(t, { on_session_end: 'destroy' });
  const session = await open();
  cloud.held.POST = true;
  const call = session.call(CREATE);
  await cloud.asked('POST');
  await redis.stop();
  cloud.held.POST = false;
  assertUntouched(await call);
  await redis.start();
  await waitFor('the record', () => redis.ask('get', 'forkfence:1:ledger')[0].includes('vm-1'));
  session.gate.kill();
  await session.audit.event('sandbox.destroy', { id: 'vm-1', reason: 'session_end' });
  assert.equal(cloud.live.size, 0);
});
