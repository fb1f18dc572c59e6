import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ROOT, Session, assertUntouched, callLimits, reported, shellQuote, workload } from './lib/index.js';

test('1,500 short commands in a row fit in 11 processes', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11 }));
  const result = await session.run('i=0; while [ $i -lt 1500 ] && /bin/true; do i=$((i + 1)); done; echo ran=$i');
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 1500);
});

test('a slot is free again as soon as its process has been reaped', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 2 }));
  const result = await session.run(workload('serial 1500'));
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 1500);
});

test('100 threads are one process', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 1 }));
  const result = await session.run(workload('threads 100'));
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 100);
});

test('a 400 MiB server forks true under a call limit of 128 MiB', async (t) => {
  const session = await Session.open(t, { ...callLimits({ memory: '128MiB' }), serverFlags: ['--ballast', '400'] });
  for (let round = 0; round < 10; round++) {
    const result = await session.steps('work', [{ run: ['true'] }]);
    assertUntouched(result);
    assert.equal(reported(result, 'status'), 0);
  }
});

for (const [name, mode] of [
  ['workers that share one segment', 'segment 8 64'],
  ["forked workers that share their parent's pages", 'inherit 8 100'],
]) {
  test(`${name} are charged for it once`, async (t) => {
    const session = await Session.shell(t, callLimits({ memory: '128MiB' }));
    const result = await session.run(workload(mode));
    assertUntouched(result);
    assert.equal(reported(result, 'ran'), 8);
  });
}

test('memory is given back when a process exits', async (t) => {
  const session = await Session.shell(t, callLimits({ memory: '128MiB' }));
  assertUntouched(await session.run(`for i in 1 2 3 4 5; do (${workload('allocate 100')}) || exit; done`));
});

test('make -j4 builds this project under limits that fit it', async (t) => {
  const session = await Session.shell(t, {
    ...callLimits({ processes: 32, threads: 64, memory: '512MiB', cpu_time: '5m', timeout: '5m' }),
    env: { MAKEFLAGS: '' },
  });
  const make = ['make', '-j4', '-C', ROOT, `BUILD=${session.scratch.path('build')}`, 'CFLAGS=-O0'];
  assertUntouched(await session.run(shellQuote(make), { timeout: 300_000 }));
  assert.ok(session.scratch.has('build/forkfence'));

  const end = await session.audit.event('call.end');
  assert.ok(end.peak_processes > 4, `${end.peak_processes} processes at most`);
  assert.deepEqual(session.audit.events('limit'), []);
});
