import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Daemon, NOBODY, Process, STRANGER, assertDenied, assertStopped, assertUntouched, callLimits, notesOf, reported,
  textOf, waitFor, workloadArgv,
} from './lib/index.js';

const counted = (max, scope = 'grant', counter = 'calls') => ({
  tools: { work: { limits: [{ counter, window: 'hour', max, scope }] } },
});
const LOOSE = { processes: 'unlimited', memory: 'unlimited' };

/** What a user might try, to get more than the ceiling gives. */
const ATTEMPTS = {
  'no policy': {},
  'a looser policy': { policy: { resources: { call: LOOSE, session: LOOSE }, tools: { work: { resources: LOOSE } } } },
  '--limit': { flags: ['--limit', 'processes=500,memory=4Gi'] },
  '--observe': { flags: ['--observe'] },
  '--grant and --name': { flags: ['--grant', 'root', '--name', 'other'] },
  helpers: { policy: { helpers: ['.*'] } },
};

const CEILINGS = {
  call: { resources: { call: { processes: 12 } } },
  tool: { tools: { work: { resources: { processes: 12 } } } },
  session: { resources: { session: { processes: 12 } } },
  host: { resources: { host: { processes: 12 } } },
};

for (const [level, policy] of Object.entries(CEILINGS)) {
  test(`no user lifts the ceiling's limit for a ${level}`, async (t) => {
    const daemon = await Daemon.open(t, { policy });
    for (const [name, options] of Object.entries(ATTEMPTS)) {
      await t.test(`with ${name}`, async () => {
        const session = await daemon.session({ uid: NOBODY, ...options });
        assertUntouched(await session.work('fork 5'));
        const result = await session.work('fork 50');
        await session.close();

        assert.ok(!(reported(result, 'ran') >= 12), textOf(result));
        assert.match(notesOf(result).join(), /limit of 12 processes/);
      });
    }
  });
}

test("the ceiling's memory limit and timeout hold under --observe", async (t) => {
  const daemon = await Daemon.open(t, callLimits({ memory: '64MiB', timeout: '2s' }));
  const session = await daemon.session({ uid: NOBODY, flags: ['--observe'] });

  assertStopped(await session.work('allocate 256'), 'memory');
  assertStopped(await session.work('idle', { until: 'never' }), 'timeout');
});

test("a user's stricter limit holds below the ceiling", async (t) => {
  const daemon = await Daemon.open(t, callLimits({ processes: 30 }));
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 5 }) });
  assertStopped(await session.work('fork 20', { until: 'never' }), 'limit of 5 processes');
});

test("no user lifts the ceiling's rules, and a denial says whose they are", async (t) => {
  const daemon = await Daemon.open(t, { policy: { default: 'deny', tools: { read: {}, work: { action: 'deny' } } } });
  for (const options of Object.values(ATTEMPTS)) {
    const session = await daemon.session({ uid: NOBODY, ...options });
    assertDenied(await session.call('work'), /the host's ceiling denied work/);
    assertDenied(await session.call('unlisted'), /the host's ceiling denied unlisted/);
    assertUntouched(await session.call('read'));
    assert.deepEqual(session.receivedCalls().map(({ name }) => name), ['read']);
    await session.close();
  }
  await daemon.audit.event('call.start', { decision: 'deny', rule: 'ceiling.tools.work.action' });
});

for (const scope of ['grant', 'global']) {
  test(`no user gets a fresh ${scope} counter of the ceiling`, async (t) => {
    const daemon = await Daemon.open(t, { policy: counted(2, scope) });
    const first = await daemon.session({ uid: NOBODY });
    assertUntouched(await first.call('work'));
    assertUntouched(await first.call('work'));
    for (const options of [...Object.values(ATTEMPTS), { policy: counted(100, scope) }]) {
      const session = await daemon.session({ uid: NOBODY, ...options });
      assertDenied(await session.call('work'), /the host's ceiling denied work: .* 2 calls per hour/);
      await session.close();
    }
  });
}

test('a call that only --observe lets through still counts for the ceiling', async (t) => {
  for (const policy of [{ default: 'deny' }, counted(1)]) {
    const daemon = await Daemon.open(t, { policy: counted(3) });
    const session = await daemon.session({ uid: NOBODY, policy, flags: ['--observe'] });
    for (let i = 0; i < 3; i++) assertUntouched(await session.call('work'));
    assertDenied(await session.call('work'), /ceiling/);
  }
});

test("a denial by the user's own counter names that counter, and takes nothing from the ceiling's", async (t) => {
  const daemon = await Daemon.open(t, { policy: counted(2, 'grant', 'theirs') });
  const strict = await daemon.session({ uid: NOBODY, policy: counted(1, 'session', 'mine') });
  assertUntouched(await strict.call('work'));
  assertDenied(await strict.call('work'), /violation: denied work: .*\(mine\)/);
  assertUntouched(await (await daemon.session({ uid: NOBODY })).call('work'));
});

test('the most counters that a ceiling and a policy may each have work together', async (t) => {
  const limits = Array.from({ length: 32 }, (_, i) => ({ counter: `c${i}`, window: 'hour', max: 5 }));
  const policy = { tools: { work: { limits } } };
  const daemon = await Daemon.open(t, { policy });
  assertUntouched(await (await daemon.session({ uid: NOBODY, policy })).call('work'));
});

test('resources.host holds across sessions, and the call that has most ends', async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: { processes: 40 } } } });
  const [greedy, modest] = [await daemon.session({ uid: NOBODY }), await daemon.session({ uid: STRANGER })];
  const hog = greedy.work('fork 30', { ready: 'hog', until: 'never' });
  await Process.announced(greedy.scratch, 'hog');
  const small = modest.work('fork 12', { until: 'done' });

  assertStopped(await hog, 'the host reached its limit of 40 processes');
  modest.scratch.write('done');
  assert.ok(!(await small).isError);
});

test('SIGHUP gives live sessions the new ceiling', async (t) => {
  const daemon = await Daemon.open(t, { policy: {} });
  const session = await daemon.session({ uid: NOBODY });
  assertUntouched(await session.work('fork 20'));

  await daemon.reload({ resources: { call: { processes: 8 } }, tools: { read: { action: 'deny' } } });
  await waitFor('the new rule', async () => (await session.call('read')).isError);
  assertStopped(await session.work('fork 20', { until: 'never' }), 'limit of 8 processes');

  await daemon.reload({});
  await waitFor('the rule to go', async () => !(await session.call('read')).isError);
  assertUntouched(await session.work('fork 20'));
});

test('a bad policy at SIGHUP keeps the old ceiling, and the daemon says so', async (t) => {
  const daemon = await Daemon.open(t, { policy: { ...CEILINGS.call, tools: { read: { action: 'deny' } } } });
  const earlier = await daemon.session({ uid: NOBODY });

  assert.match(await daemon.reload('{"version": "1", "resurces": {}}'), /policy\.json:1: .*resurces/);
  for (const session of [earlier, await daemon.session({ uid: NOBODY })]) {
    assertDenied(await session.call('read'), /ceiling/);
    assertStopped(await session.work('fork 50', { until: 'never' }), 'limit of 12 processes');
  }
});

test('denials stay right while the ceiling is reloaded again and again', async (t) => {
  const daemon = await Daemon.open(t, { policy: counted(1) });
  const session = await daemon.session({ uid: NOBODY });
  await session.call('work');
  for (let i = 0; i < 100; i++) {
    const result = session.call('work');
    daemon.process.kill('SIGHUP');
    assertDenied(await result, /ceiling denied work: .* 1 call per hour for this grant \(calls\)/);
  }
});

test("a user's helper is held to the ceiling's timeout", async (t) => {
  const daemon = await Daemon.open(t, callLimits({ timeout: '1s' }));
  const session = await daemon.session({ uid: NOBODY, policy: { helpers: ['.*'] } });
  const result = await session.work('idle', { until: 'never' });
  assert.match(notesOf(result).join(), /timeout of 1s/);
});

test("on_session_end: keep does not outlast the ceiling's limit on a session's time", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { session: { timeout: '1h' } } } });
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ on_session_end: 'keep' }) });
  await session.steps('work', [{ start: workloadArgv('idle', session.scratch, { ready: 'job', until: 'never' }) }]);
  const job = await Process.announced(session.scratch, 'job');
  await session.close();
  await job.gone();
});
