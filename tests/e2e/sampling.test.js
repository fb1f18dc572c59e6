import assert from 'node:assert/strict';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import {
  Process, Session, WORKLOAD, assertStopped, assertUntouched, callLimits, notesOf, workload, workloadArgv,
} from './lib/index.js';

const LIMITS = callLimits({ memory: '128MiB' });
const FORKING_SERVER = [join(dirname(WORKLOAD), 'forking-server')];
const hold = (session, mode, files) => session.run(workload(mode, session.scratch, { until: 'never', ...files }));

for (const [name, mode] of [
  ['pages that children copy on write', 'copy 4 100'],
  ['pages that only sleeping children still hold', 'stash 5 80'],
  ['separate shared segments', 'segments 5 80'],
]) {
  test(`${name} count towards the call's memory`, async (t) => {
    const session = await Session.shell(t, LIMITS);
    assertStopped(await hold(session, mode), 'memory limit of 128MiB');
    assert.equal((await session.audit.event('limit')).limit, 'memory');
    assertUntouched(await session.run('true'));
  });
}

for (const mode of ['segment 8 100', 'inherit 8 100']) {
  test(`sampling counts the shared pages of "${mode}" once`, async (t) => {
    const session = await Session.shell(t, LIMITS);
    const innocent = hold(session, mode, { ready: 'innocent', until: 'done' });
    await Process.announced(session.scratch, 'innocent');

    // Only a sample stops this one, and that sample has measured the other too.
    assertStopped(await hold(session, 'copy 2 100'), 'memory');
    session.scratch.write('done');
    assertUntouched(await innocent);
  });
}

test('a child of a 400 MiB server that never execs is charged only what it has copied', async (t) => {
  const session = await Session.open(t, { ...LIMITS, server: FORKING_SERVER });
  assertUntouched(await session.call('modest', { mib: 100 }));

  const result = await session.call('greedy', { mib: 200, wait: true });
  assertStopped(result, 'memory');
  assert.equal(notesOf(result).length, 1);
  assertUntouched(await session.call('modest', { mib: 0 }));
});

test('a shared job is sampled against the loosest candidate', async (t) => {
  const session = await Session.open(t, LIMITS);
  const { scratch } = session;
  const other = session.steps('work', [{ touch: scratch.path('began') }, { until: scratch.path('done') }]);
  const result = await session.steps('work', [{ run: workloadArgv('copy 1 100', scratch, { until: 'never' }) }]);

  assert.match(notesOf(result).join(), /stopped a process of one of several overlapping calls.*128MiB/);
  scratch.write('done');
  assert.ok(!(await other).isError);
});

test("at the session's limit the call that has copied most ends, though the other has allocated more", async (t) => {
  const session = await Session.shell(t, { policy: { resources: { session: { memory: '450MiB' } } } });
  const modest = hold(session, 'allocate 120', { ready: 'modest', until: 'done' });
  await Process.announced(session.scratch, 'modest');

  assertStopped(await hold(session, 'copy 7 60'), 'the session reached its memory limit');
  session.scratch.write('done');
  assertUntouched(await modest);
});

test('under --observe copied pages are logged, and nothing is killed', async (t) => {
  const session = await Session.shell(t, { ...LIMITS, flags: ['--observe'] });
  const running = hold(session, 'copy 2 100', { until: 'done' });

  const event = await session.audit.event('limit');
  assert.deepEqual([event.limit, event.action], ['memory', 'observe']);
  session.scratch.write('done');
  assertUntouched(await running);
});
