import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Daemon, FIXTURE_SERVER, Process, Session, assertStopped, assertUntouched, callLimits, notesOf, reported, shellQuote,
  waitFor, workload, workloadArgv,
} from './lib/index.js';

const TWO_SIZES = { tools: { small: { resources: { processes: 3 } }, large: { resources: { processes: 40 } } } };

const callOf = async ({ audit }, tool) => (await audit.event('call.start', { tool })).call;

/** The exit event of the workload that announced itself in this file. */
async function exitOf({ audit, scratch }, name) {
  const { pid } = await Process.announced(scratch, name);
  return audit.event('process.exit', { pid });
}

/** Starts a call that starts nothing, and keeps it in flight until `finish` is called. */
async function hold(session, tool) {
  const { scratch } = session;
  const result = session.steps(tool, [{ touch: scratch.path(`${tool}.in`) }, { until: scratch.path(`${tool}.out`) }]);
  await scratch.until(`${tool}.in`);
  return { finish: () => (scratch.write(`${tool}.out`), result) };
}

/** Shows the daemon, with no other call in flight, that this tool starts its job after its reply. */
async function showLateSpawn(session, tool) {
  const { scratch } = session;
  const run = workloadArgv('idle', scratch, { ready: 'shown' });
  await session.steps(tool, [{ reply: true }, { until: scratch.path('show') }, { run }], { file: scratch.path('shown') });
  await session.audit.event('call.end');
  scratch.write('show');
  assert.equal((await exitOf(session, 'shown')).evidence, 'match');
}

const lastCallOf = ({ audit }, tool) => audit.events('call.start', { tool }).at(-1).call;

test('alone: the only call in flight gets a job that shows no argument', async (t) => {
  const session = await Session.open(t);
  await session.steps('work', [{ run: workloadArgv('idle', session.scratch, { ready: 'job' }) }]);
  const exit = await exitOf(session, 'job');
  assert.deepEqual([exit.evidence, exit.call], ['alone', await callOf(session, 'work')]);
});

test('match: each of 8 overlapping shell commands goes to its own call', async (t) => {
  const session = await Session.shell(t);
  const { scratch, audit } = session;
  const names = [...'abcdefgh'].map((letter) => `job-${letter}`);
  const calls = names.map((ready) => session.run(workload('idle', scratch, { ready, until: 'done' })));
  await Promise.all(names.map((name) => Process.announced(scratch, name)));
  scratch.write('done');
  (await Promise.all(calls)).forEach(assertUntouched);

  const exits = await Promise.all(names.map((name) => exitOf(session, name)));
  assert.deepEqual(exits.map(({ call }) => call), audit.events('call.start').map(({ call }) => call));
  assert.deepEqual(new Set(exits.slice(1).map(({ evidence }) => evidence)), new Set(['match']));
});

test("match: a job is held to its own call's limit while a looser call is in flight", async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch } = session;
  const large = await hold(session, 'large');
  const run = workloadArgv('fork 20', scratch, { until: 'never' });
  assertStopped(await session.steps('small', [{ run }], { file: scratch.path('never') }), '3 processes');
  assertUntouched(await large.finish());
});

test('match: a job that starts after the reply goes to its call, not to the one in flight', async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch } = session;
  await showLateSpawn(session, 'large');
  const run = workloadArgv('idle', scratch, { ready: 'late' });
  await session.steps('large', [{ reply: true }, { until: scratch.path('go') }, { run }], { file: scratch.path('late') });
  const small = await hold(session, 'small');
  scratch.write('go');

  const exit = await exitOf(session, 'late');
  assert.deepEqual([exit.evidence, exit.call], ['match', lastCallOf(session, 'large')]);
  assertUntouched(await small.finish());
});

test('match: a late job is not killed by the tighter limit of the call in flight', async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch } = session;
  await showLateSpawn(session, 'large');
  const run = workloadArgv('fork 20', scratch, { ready: 'late', report: 'count' });
  await session.steps('large', [{ reply: true }, { until: scratch.path('go') }, { run }], { file: scratch.path('late') });
  const small = await hold(session, 'small');
  scratch.write('go');

  await Process.announced(scratch, 'late');
  assert.equal(reported(scratch.read('count'), 'ran'), 20);
  assertUntouched(await small.finish());
});

test("match: a job that starts after the reply is held to its call's limit", async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch, audit } = session;
  const run = workloadArgv('fork 20', scratch, { until: 'never' });
  await session.steps('small', [{ reply: true }, { until: scratch.path('go') }, { run }], { file: scratch.path('never') });
  scratch.write('go');

  const limit = await audit.event('limit');
  assert.deepEqual([limit.call, limit.max], [await callOf(session, 'small'), 3]);
});

test('match: late jobs of a tool whose job has outlived a reply do not add up under the call in flight', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session(callLimits({ processes: 1 }));
  const { scratch } = session;
  const idle = (ready) => workloadArgv('idle', scratch, { ready, until: 'done' });
  await session.steps('work', [{ start: idle('first') }, { until: scratch.path('first') }]);
  const names = ['second', 'third'];
  for (const name of names) {
    const steps = [{ reply: true }, { until: scratch.path('go') }, { start: idle(name) }];
    await session.steps('work', steps, { file: scratch.path(name) });
  }
  const last = await hold(session, 'work');

  // Both jobs start before the daemon has read the argv of either.
  daemon.process.kill('SIGSTOP');
  scratch.write('go');
  await Promise.all(names.map((name) => Process.announced(scratch, name))).finally(() => daemon.process.kill('SIGCONT'));
  assertUntouched(await last.finish());
  scratch.write('done');
  const exits = await Promise.all(names.map((name) => exitOf({ audit: daemon.audit, scratch }, name)));
  assert.deepEqual(exits.map(({ call }) => call), daemon.audit.events('call.start').slice(1, 3).map(({ call }) => call));
});

test('match: a call gets its late job although it was alone for an earlier one', async (t) => {
  const session = await Session.open(t);
  const { scratch } = session;
  await showLateSpawn(session, 'work');
  const run = workloadArgv('idle', scratch, { ready: 'late' });
  const steps = [{ run: ['true'] }, { reply: true }, { until: scratch.path('go') }, { run }];
  await session.steps('work', steps, { file: scratch.path('late') });
  const own = lastCallOf(session, 'work');
  const next = await hold(session, 'work');
  scratch.write('go');
  const exit = await exitOf(session, 'late');
  assert.deepEqual([exit.evidence, exit.call], ['match', own]);
  await next.finish();
});

test("alone: an answered call's argument lifts no limit of the call in flight", async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch } = session;
  await session.steps('large', [], { file: scratch.path('never') });
  assertStopped(await session.steps('small', [{ run: workloadArgv('fork 20', scratch, { until: 'never' }) }]), '3 processes');
});

for (const late of [false, true]) {
  test(`alone: nor does it bring a tighter limit, though its tool ${late ? 'has spawned' : 'may spawn'} late`, async (t) => {
    const session = await Session.open(t, { policy: TWO_SIZES });
    const { scratch } = session;
    if (late) await showLateSpawn(session, 'small');
    await session.steps('small', [], { file: scratch.path('job') });
    const result = await session.steps('large', [{ run: workloadArgv('fork 20', scratch, { ready: 'job' }) }]);
    assertUntouched(result);
    assert.equal(reported(result, 'ran'), 20);
  });
}

test('alone: an answered call that has had its job takes no other from a call of the same tool', async (t) => {
  const session = await Session.open(t);
  const { scratch } = session;
  await session.steps('work', [{ run: ['true', scratch.path('job')] }], { file: scratch.path('job') });
  await session.steps('work', [{ run: workloadArgv('idle', scratch, { ready: 'job' }) }]);
  const exit = await exitOf(session, 'job');
  assert.deepEqual([exit.evidence, exit.call], ['alone', lastCallOf(session, 'work')]);
});

test('shared: a job that either call could have started gets the looser limit', async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const small = await hold(session, 'small');
  const result = await session.steps('large', [{ run: workloadArgv('fork 30', session.scratch, { ready: 'job' }) }]);
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 30);
  assertUntouched(await small.finish());

  const exit = await exitOf(session, 'job');
  assert.deepEqual([exit.evidence, exit.call], ['shared', null]);
  assert.deepEqual(new Set(exit.candidates), new Set([await callOf(session, 'small'), await callOf(session, 'large')]));
});

test('shared: a job over the looser limit ends, and both candidates are told without an error', async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const small = await hold(session, 'small');
  const large = await session.steps('large', [{ run: workloadArgv('fork 80', session.scratch, { until: 'never' }) }]);
  for (const result of [large, await small.finish()]) {
    assert.match(notesOf(result).join(), /processes/);
    assert.ok(!result.isError);
  }
});

test("shared: jobs together are held to their candidates' sum, and the largest ends", async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch } = session;
  const small = await hold(session, 'small');
  const call = session.steps('large', [
    { start: workloadArgv('fork 34', scratch, { ready: 'largest', until: 'never' }) },
    { run: workloadArgv('fork 14', scratch, { after: 'go', ready: 'smaller', until: 'done' }) },
  ]);
  const largest = await Process.announced(scratch, 'largest');
  scratch.write('go');

  await largest.gone();
  scratch.write('done');
  assert.equal(reported(await call, 'status'), 0);
  await small.finish();
});

test('shared: on_return kill of one candidate spares a job that the other may own', async (t) => {
  const session = await Session.open(t, { policy: { tools: { small: { resources: { on_return: 'kill' } } } } });
  const { scratch } = session;
  const small = await hold(session, 'small');
  const call = session.steps('large', [{ run: workloadArgv('idle', scratch, { ready: 'job', until: 'done' }) }]);
  await Process.announced(scratch, 'job');

  await small.finish();
  await session.call('work');
  scratch.write('done');
  assert.equal(reported(await call, 'status'), 0);
});

test("server: a job that starts with no call in flight is under no call's limit", async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch } = session;
  const run = workloadArgv('fork 20', scratch, { ready: 'job', report: 'count' });
  await session.steps('small', [{ reply: true }, { until: scratch.path('go') }, { run }]);
  scratch.write('go');

  const exit = await exitOf(session, 'job');
  assert.deepEqual([exit.evidence, exit.call], ['server', null]);
  assert.equal(reported(scratch.read('count'), 'ran'), 20);
});

test("a helper is the server's whichever call is in flight, and other jobs are not", async (t) => {
  const session = await Session.open(t, { policy: { ...TWO_SIZES, helpers: ['workload .*browser'] } });
  const { scratch } = session;
  const result = await session.steps('small', [{ run: workloadArgv('fork 20', scratch, { ready: 'browser' }) }]);
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 20);
  assert.equal((await exitOf(session, 'browser')).call, null);

  const run = workloadArgv('fork 20', scratch, { until: 'never' });
  assertStopped(await session.steps('small', [{ run }]), 'processes');
});

test("a descendant is charged to its ancestor's call, not to the one in flight", async (t) => {
  const session = await Session.open(t, { policy: TWO_SIZES });
  const { scratch, audit } = session;
  await session.steps('small', [{ start: workloadArgv('fork 20', scratch, { after: 'go', until: 'never' }) }]);
  const large = await hold(session, 'large');
  scratch.write('go');

  assert.equal((await audit.event('limit')).call, await callOf(session, 'small'));
  assert.ok(!(await large.finish()).isError);
});

test("shared: jobs end one by one until they fit their candidates' sum", async (t) => {
  const session = await Session.open(t, { policy: { resources: { call: { processes: 5 } } } });
  const { scratch, audit } = session;
  const other = await hold(session, 'other');
  const start = workloadArgv('fork 4', scratch, { until: 'done' });
  await session.steps('work', Array.from({ length: 6 }, () => ({ start })));

  const exits = () => {
    const jobs = new Set(audit.events('process.exec').filter(({ argv }) => argv[0] === start[0]).map(({ pid }) => pid));
    return audit.events('process.exit').filter(({ pid }) => jobs.has(pid)).map(({ status }) => status);
  };
  await waitFor('four of six jobs to end', () => exits().length >= 4);
  scratch.write('done');
  await waitFor('the others to finish', () => exits().length === 6);
  assert.deepEqual(exits(), [137, 137, 137, 137, 0, 0]);
  assert.equal(audit.events('limit', { level: 'shared' }).length, 4);
  await other.finish();
});

test('a helper pattern that fits the server behind a launcher lifts no limit', async (t) => {
  const policy = { ...TWO_SIZES, helpers: ['fixtures/server\\.js'] };
  const session = await Session.open(t, { policy, server: ['sh', '-c', `${shellQuote(FIXTURE_SERVER)}; true`] });
  const run = workloadArgv('fork 20', session.scratch, { until: 'never' });
  assertStopped(await session.steps('small', [{ run }]), 'processes');
});
