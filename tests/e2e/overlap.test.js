// Calls that overlap: `turn`, `match` by environment and directory, and `serial`.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { leastRight, measureAccuracy, openSpawner } from './lib/accuracy.js';
import {
  Process, Scratch, Session, assertStopped, assertUntouched, forkfence, reported, waitFor, workloadArgv,
} from './lib/index.js';

for (const [server, tool, telling] of [
  ['Node', 'prompt', false],
  ['Node', 'io', false],
  ['Python', 'io', false],
  ['Node', 'timer', false],
  ['Python', 'late', true],
]) {
  test(`accuracy: ${server}, ${tool} spawn, 16 in flight, ${telling ? 'an' : 'no'} argument shows`, async (t) => {
    const row = { tool, telling, inFlight: 16, calls: 128 };
    const session = await openSpawner(t, server);
    assert.equal((await measureAccuracy(session, { ...row, inFlight: 1, calls: 1 })).right, 100);
    const result = await measureAccuracy(session, row);
    assert.ok(result.right >= leastRight(row) && result.wrong < 1 && !result.killed, JSON.stringify(result));
  });
}

/** Opens a session in which the tools are known to spawn, and `large` has a call in flight with a process. */
async function openPaced(t) {
  const policy = { tools: { small: { resources: { processes: 3 } }, large: { resources: { processes: 40 } } } };
  const session = await Session.open(t, { policy });
  for (const tool of ['small', 'large']) await session.steps(tool, [{ run: ['true'] }]);
  const large = session.steps('large', [{ run: workloadArgv('idle', session.scratch, { ready: 'large', until: 'done' }) }]);
  await Process.announced(session.scratch, 'large');
  return { session, finish: () => (session.scratch.write('done'), large) };
}

test('turn: the job is reported as its call\'s, and still has the limits of its loosest candidate', async (t) => {
  const { session, finish } = await openPaced(t);
  const { scratch, audit } = session;
  let exit;
  // On a loaded machine a turn may run out, and the job is then shared.
  for (let attempt = 0; attempt < 5 && exit?.evidence !== 'turn'; attempt++) {
    const result = await session.steps('small', [{ run: workloadArgv('fork 20', scratch, { ready: `job${attempt}` }) }]);
    assert.equal(reported(result, 'ran'), 20);
    exit = await audit.event('process.exit', { pid: (await Process.announced(scratch, `job${attempt}`)).pid });
  }
  assert.deepEqual([exit.evidence, exit.call], ['turn', audit.events('call.start').at(-1).call]);
  assert.equal((await audit.event('call.end', { call: exit.call })).peak_processes, 21);
  assertUntouched(await finish());
});

test('turn: a server that never rests holds up no call for good, and its jobs are shared', async (t) => {
  const session = await Session.open(t);
  const { scratch, audit } = session;
  await session.steps('work', [{ run: ['true'] }]);
  const busy = session.steps('work', [{ run: ['true'] }, { touch: scratch.path('in') }, { spin: scratch.path('done') }]);
  await scratch.until('in');
  assertUntouched(await session.steps('work', [{ run: workloadArgv('idle', scratch, { ready: 'job' }) }]));
  scratch.write('done');
  await busy;
  assert.equal((await audit.event('process.exit', { pid: Number(scratch.read('job')) })).evidence, 'shared');
});

test('pacing: calls keep their order, and a tool that does not spawn waits for none of them', async (t) => {
  const session = await Session.open(t);
  const { scratch } = session;
  await session.steps('work', [{ run: ['true'] }]);
  const numbers = [...Array(16).keys()];
  const calls = numbers.map((number) => session.steps('work', [{ spin: scratch.path('done') }], { number }));
  await session.call('quiet');
  assert.ok(session.receivedCalls().findIndex(({ name }) => name === 'quiet') < numbers.length);

  // The 750 ms that the last may wait, and room for a loaded machine.
  await waitFor('every call', () => session.receivedCalls().length === numbers.length + 2, 3000);
  assert.deepEqual(session.receivedCalls().flatMap((call) => call.arguments.number ?? []), numbers);
  scratch.write('done');
  await Promise.all(calls);
});

for (const [where, options] of Object.entries({
  environment: (secret) => ({ env: { PADDING: 'x'.repeat(20_000), TOKEN: secret } }),
  directory: (secret) => ({ cwd: secret }),
})) {
  test(`match: an argument in the ${where} brings the call's own limit, and stays out of the log`, async (t) => {
    const { session, finish } = await openPaced(t);
    const { scratch, audit } = session;
    const secret = scratch.path('hush-hush');
    mkdirSync(secret);
    const steps = [{ options: options(secret) }, { run: workloadArgv('fork 20', scratch, { until: 'never' }) }];
    assertStopped(await session.steps('small', steps, { secret }), '3 processes');
    assertUntouched(await finish());
    await session.close();
    assert.doesNotMatch(readFileSync(audit.path, 'utf8'), /hush-hush/);
  });
}

test('match: what every child inherits from the server points at no call', async (t) => {
  const session = await Session.open(t, { env: { STAGE: 'production' } });
  const { scratch, audit } = session;
  const other = session.steps('other', [{ touch: scratch.path('in') }, { until: scratch.path('out') }], { stage: 'production' });
  await scratch.until('in');
  await session.steps('work', [{ run: workloadArgv('idle', scratch, { ready: 'job' }) }]);
  scratch.write('out');
  await other;
  assert.equal((await audit.event('process.exit', { pid: Number(scratch.read('job')) })).evidence, 'shared');
});

test('serial: the call waits for those in flight, and later ones wait for it', async (t) => {
  const session = await Session.open(t, { policy: { tools: { lone: { serial: true } } } });
  const { scratch } = session;
  const arrived = async (count) => {
    await waitFor(`${count} calls`, () => session.receivedCalls().length >= count);
    await session.client.ping();
    return session.receivedCalls().map(({ name }) => name);
  };
  const calls = ['before', 'lone', 'after'].map((tool) => session.steps(tool, [{ until: scratch.path(tool) }]));
  assert.deepEqual(await arrived(1), ['before']);
  scratch.write('before');
  assert.deepEqual(await arrived(2), ['before', 'lone']);
  scratch.write('lone');
  scratch.write('after');
  (await Promise.all(calls)).forEach(assertUntouched);
});

test('serial: check shows it, and refuses what is not a boolean', async () => {
  const check = (serial) => forkfence(['check', new Scratch().policy({ tools: { lone: { serial } } })]);
  assert.match((await check(true)).stdout, /serial +runs with no other call in flight/);
  assert.doesNotMatch((await check(false)).stdout, /serial/);
  const { status, stderr } = await check('yes');
  assert.equal(status, 2);
  assert.match(stderr, /true or false/);
});
