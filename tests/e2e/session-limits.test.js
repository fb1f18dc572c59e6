import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Process, RawSession, Session, assertStopped, assertUntouched, reported, workload, workloadArgv,
} from './lib/index.js';

const sessionLimits = (session) => ({ policy: { resources: { session } } });

test("at the session's process limit the call that has most ends, not the one that forks next", async (t) => {
  const session = await Session.shell(t, sessionLimits({ processes: 40 }));
  const { scratch } = session;
  const hog = session.run(workload('fork 30', scratch, { ready: 'hog', until: 'never' }));
  await Process.announced(scratch, 'hog');
  const modest = session.run(workload('fork 12', scratch, { until: 'done' }));

  assertStopped(await hog, 'processes');
  scratch.write('done');
  assert.ok(!(await modest).isError);
  assert.equal(reported(await session.run(workload('fork 30')), 'ran'), 30);
});

test("at the session's memory limit the call that has most ends, not the one that allocates next", async (t) => {
  const session = await Session.open(t, sessionLimits({ memory: '400MiB' }));
  const { scratch } = session;
  const allocate = (mib, ready, until) =>
    session.steps('work', [{ run: workloadArgv(`allocate ${mib}`, scratch, { ready, until }) }], {
      file: scratch.path(ready),
    });
  const hog = allocate(300, 'hog', 'never');
  await Process.announced(scratch, 'hog');
  const modest = allocate(105, 'modest', 'done');

  assertStopped(await hog, 'memory');
  scratch.write('done');
  assert.ok(!(await modest).isError);
  assert.equal(reported(await modest, 'mib'), 105);
});

test("one fast allocator is stopped near the session's limit, and the server survives", async (t) => {
  const session = await Session.shell(t, sessionLimits({ memory: '256MiB' }));
  const result = await session.run(workload('allocate 1024'));
  assertStopped(result, 'memory');
  assert.ok(reported(result, 'mib') <= 256 * 1.1, `it got to ${reported(result, 'mib')} MiB`);
  assertUntouched(await session.run('true'));
});

test("a call's looser limit does not lift the session's", async (t) => {
  const policy = { resources: { call: { processes: 'unlimited' }, session: { processes: 20 } } };
  const session = await Session.shell(t, { policy });
  assertStopped(await session.run(workload('fork 50', session.scratch, { until: 'never' })), 'processes');
  assertUntouched(await session.run('true'));
});

test('the server ends when it is itself what takes the memory', async (t) => {
  const session = RawSession.open(t, sessionLimits({ memory: '128MiB' }));
  await session.initialize();
  session.send({ id: 'grow', method: 'tools/call', params: { name: 'work', arguments: { steps: [{ allocate: 400 }] } } });

  await session.gate.gone();
  assert.notEqual((await session.exited).status, 0);
  assert.equal((await session.audit.event('limit')).limit, 'memory');
});
