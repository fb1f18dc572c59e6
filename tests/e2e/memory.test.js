import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Process, Session, assertStopped, assertUntouched, callLimits, reported, workload } from './lib/index.js';

const MIB = 2 ** 20;
const open = (t) => Session.shell(t, callLimits({ memory: '128MiB' }));

async function assertPeakNearLimit(session) {
  const peak = (await session.audit.event('call.end')).peak_memory_bytes / MIB;
  assert.ok(peak >= 120 && peak <= 136, `the peak was ${peak} MiB`);
}

test('a limit of 128 MiB stops a fast allocator by 136 MiB', async (t) => {
  const session = await open(t);
  for (let round = 0; round < 5; round++) {
    const result = await session.run(workload('allocate 1024'));
    assertStopped(result, 'memory');
    const mib = reported(result, 'mib');
    assert.ok(mib >= 120 && mib < 136, `it got to ${mib} MiB`);
  }
  await assertPeakNearLimit(session);
  assertUntouched(await session.run(workload('allocate 120')));
});

test('memory asked for in one system call is stopped inside it', async (t) => {
  const session = await open(t);
  const result = await session.run(workload('populate 1024'));
  assertStopped(result, 'memory');
  assert.equal(reported(result, 'mib'), undefined);
  await assertPeakNearLimit(session);
});

test('several small allocators are stopped by their sum', async (t) => {
  const session = await open(t);
  const result = await session.run(workload('allocators 8 40'));
  assertStopped(result, 'memory');
  await assertPeakNearLimit(session);
  assertUntouched(await session.run(workload('allocators 3 40')));
});

test('allocate, fork and exit does not shed the charge', async (t) => {
  const session = await open(t);
  const result = await session.run(workload('relay 16 32'));
  assertStopped(result, 'memory');
  assert.ok(reported(result, 'mib') <= 128, `it got to ${reported(result, 'mib')} MiB`);
});

test('a shared segment over the limit is stopped', async (t) => {
  const session = await open(t);
  assertStopped(await session.run(workload('segment 2 400', session.scratch, { until: 'never' })), 'memory');
});

test('each call has a memory budget of its own', async (t) => {
  const session = await open(t);
  const { scratch } = session;
  const innocent = session.run(workload('allocate 100', scratch, { ready: 'innocent', until: 'done' }));
  await Process.announced(scratch, 'innocent');

  assertUntouched(await session.run(workload('allocate 101')));
  assertStopped(await session.run(workload('allocate 1024', scratch, { until: 'never' })), 'memory');
  scratch.write('done');
  assertUntouched(await innocent);
});
