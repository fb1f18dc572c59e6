import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Process, Session, assertStopped, assertUntouched, callLimits, notesOf, reported, textOf, workload,
} from './lib/index.js';

test('with on_limit refuse, exactly 10 of 50 children run code under a limit of 11', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11, on_limit: 'refuse' }));
  for (let round = 0; round < 10; round++) {
    const result = await session.run(workload('fork 50'));
    assert.equal(reported(result, 'ran'), 10);
    assert.ok(!result.isError, textOf(result));
  }
  const limit = await session.audit.event('limit');
  assert.deepEqual([limit.limit, limit.max, limit.action], ['processes', 11, 'refuse']);
});

test('a call may use its last process, and not one more', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11 }));
  const result = await session.run(workload('fork 10'));
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 10);
  assertStopped(await session.run(workload('fork 11')), 'processes');
});

test('the reply of a call that forks too much names the limit every time', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11 }));
  for (let round = 0; round < 50; round++) {
    const result = await session.run(workload('fork 50'));
    assertStopped(result, '11 processes');
    assert.equal(notesOf(result).length, 1);
    assert.match(notesOf(result)[0], /run_command/);
  }
  assertUntouched(await session.run('true'));
});

test('a stop ends all processes of the call and keeps the content of the server', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11 }));
  const { scratch } = session;
  const sleeper = workload('idle', scratch, { ready: 'sleeper', until: 'never' });
  const storm = workload('fork 50', scratch, { after: 'go', until: 'never' });
  const call = session.run(`echo "before"-"storm"; ${sleeper} & ${storm}`);
  const sibling = await Process.announced(scratch, 'sleeper');
  scratch.write('go');

  assertStopped(await call, 'processes');
  assert.match(textOf(await call), /before-storm/);
  await sibling.gone();
});

test('a call that runs beside a stopped one is unharmed', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11 }));
  const { scratch } = session;
  const innocent = session.run(workload('fork 10', scratch, { ready: 'innocent', until: 'done' }));
  const parent = await Process.announced(scratch, 'innocent');

  assertStopped(await session.run(workload('fork 50', scratch, { until: 'never' })), 'processes');
  assert.equal(parent.descendants().filter((child) => child.alive).length, 10);
  scratch.write('done');
  assertUntouched(await innocent);
});

test('the limits of a tool replace those of every call', async (t) => {
  const policy = { resources: { call: { processes: 5 } }, tools: { run_command: { resources: { processes: 30 } } } };
  const session = await Session.shell(t, { policy });
  assertUntouched(await session.run(workload('fork 20')));
  assertStopped(await session.run(workload('fork 50')), '30 processes');
});

test('with no policy a call has 512 processes', async (t) => {
  const session = await Session.shell(t);
  assertUntouched(await session.run(workload('fork 511')));
  assertStopped(await session.run(workload('fork 600')), '512 processes');
});

test('"unlimited" lifts the default', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 'unlimited' }));
  assert.equal(reported(await session.run(workload('fork 600')), 'ran'), 600);
});

for (const on_limit of ['kill', 'refuse']) {
  test(`a parent that never waits cannot fill the pid table, with on_limit ${on_limit}`, async (t) => {
    const session = await Session.shell(t, callLimits({ processes: 11, on_limit }));
    const { scratch } = session;
    const result = await session.run(workload('zombies 1900', scratch, { report: 'count', until: 'never' }));
    assertStopped(result, 'processes');
    const zombies = reported(scratch.read('count'), 'zombies');
    assert.ok(zombies >= 1024 && zombies <= 1024 + 11 + 1, `${zombies} zombies`);
  });
}

test('children that were refused and are never reaped cannot fill the pid table', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11, on_limit: 'refuse' }));
  const result = await session.run(workload('fork 1900'));
  // Where a refused fork fails, it leaves nothing to reap and the parent gets to report.
  const forked = reported(result, 'forked');
  if (forked === undefined) assertStopped(result, 'processes');
  else assert.equal(forked, 10);
});

test('threads stops a call that starts too many', async (t) => {
  const session = await Session.shell(t, callLimits({ threads: 20 }));
  assertUntouched(await session.run(workload('threads 15')));
  assertStopped(await session.run(workload('threads 100', session.scratch, { until: 'never' })), 'threads');
  assertUntouched(await session.run(workload('threads 15')));
});

test('spawn_rate stops a call that starts short processes too fast', async (t) => {
  const session = await Session.shell(t, callLimits({ spawn_rate: 20 }));
  assertUntouched(await session.run(workload('serial 15')));
  assertStopped(await session.run(workload('serial 500')), 'spawn_rate');
});

test('spawn_rate lets a call start more than its figure over several seconds', async (t) => {
  const session = await Session.shell(t, callLimits({ spawn_rate: 15 }));
  assertUntouched(await session.run('i=0; while [ $i -lt 20 ]; do sleep 0.11 || exit; i=$((i + 1)); done'));
});
