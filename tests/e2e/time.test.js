import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Process, Session, assertStopped, assertUntouched, callLimits, notesOf, reported, workload, workloadInBackground,
} from './lib/index.js';

const assertWithinHalfASecond = (ms, limit) =>
  assert.ok(ms >= limit - 50 && ms <= limit + 500, `stopped at ${ms} ms, for a limit of ${limit} ms`);

test('cpu_time acts within half a second', async (t) => {
  const session = await Session.shell(t, callLimits({ cpu_time: '1s' }));
  const result = await session.run(workload('burn 10000'));
  assertStopped(result, 'cpu_time');
  assertWithinHalfASecond(reported(result, 'cpu_ms'), 1000);
  assertWithinHalfASecond((await session.audit.event('call.end')).cpu_ms, 1000);
});

test('cpu_time counts processes that have exited', async (t) => {
  const session = await Session.shell(t, callLimits({ cpu_time: '1s' }));
  const result = await session.run(`for i in $(seq 50); do (${workload('burn 100')}); echo round=$i; done`);
  assertStopped(result, 'cpu_time');
  assert.ok(reported(result, 'round') <= 15, `${reported(result, 'round')} rounds of 100 ms ran`);
});

test('cpu_time does not count sleep', async (t) => {
  const session = await Session.shell(t, callLimits({ cpu_time: 0.25 }));
  assertUntouched(await session.run('sleep 1'));
});

test('timeout acts within half a second', async (t) => {
  const session = await Session.shell(t, callLimits({ timeout: '1s' }));
  const started = performance.now();
  assertStopped(await session.run('sleep 15'), 'timeout');
  assertWithinHalfASecond(performance.now() - started, 1000);
  assertUntouched(await session.run('true'));
});

test('timeout ends a process that outlives its reply, and the next result says so', async (t) => {
  const session = await Session.shell(t, callLimits({ timeout: '1s' }));
  const { scratch } = session;
  assertUntouched(await session.run(workloadInBackground('idle', scratch, { ready: 'late', until: 'never' })));
  await (await Process.announced(scratch, 'late')).gone();
  assertWithinHalfASecond((await session.audit.event('call.end')).duration_ms, 1000);

  const next = await session.run('true');
  assert.match(notesOf(next).join(), /timeout/);
  assert.ok(!next.isError);
});
