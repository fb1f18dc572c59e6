// The state and the audit logs that the release wrote open whole in this build.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import {
  Cloud, Daemon, FORKFENCE, Redis, Scratch, assertDenied, assertUntouched, clearOfMidnight, runToEnd, waitFor,
} from '../e2e/lib/index.js';
import { RELEASED, cloudPolicy, output, parseLines } from './lib/release.js';

const STORES = { SQLite: async () => [], Redis: async (t) => ['--counters', (await Redis.open(t)).url] };

for (const [store, flagsOf] of Object.entries(STORES)) {
  test(`counters in ${store} go on from where the release left them`, async (t) => {
    const limit = (counter, more) => ({ limits: [{ counter, window: 'hour', max: 3, ...more }] });
    const daily = { name: 'daily', conditions: [{ path: 'state.calendar.n', op: 'lte', value: 3 }], state: { counter: 'n', window: 'day' } };
    const tools = {
      grant: limit('grant'), global: limit('global', { scope: 'global' }), calendar: { rules: [daily] },
      amount: limit('amount', { max: 7.5, increment_from: 'args.size' }),
    };
    const daemon = await Daemon.open(t, { program: RELEASED, flags: await flagsOf(t), policy: { tools: { ceiling: limit('ceiling') } } });
    const names = [...Object.keys(tools), 'ceiling'];
    await clearOfMidnight();
    const before = await daemon.session({ program: RELEASED, policy: { tools } });
    for (const name of [...names, ...names]) assertUntouched(await before.call(name, { size: 2.5 }));
    await before.close();

    await daemon.restart('SIGTERM', FORKFENCE);
    const after = await daemon.session({ policy: { tools } });
    for (const name of names) {
      assertUntouched(await after.call(name, { size: 2.5 }));
      assertDenied(await after.call(name, { size: 2.5 }), new RegExp(`denied ${name}`));
    }
  });

  test(`the release's sandboxes in ${store} are listed, counted and destroyed`, async (t) => {
    const cloud = await Cloud.open(t);
    const daemon = await Daemon.open(t, { program: RELEASED, flags: await flagsOf(t) });
    const options = { server: cloud.server, policy: cloudPolicy({ max_live: 2, ttl: '1h' }) };
    const list = async () => JSON.parse((await daemon.command(['sandboxes', '--json'])).stdout).sandboxes;
    const before = await daemon.session({ program: RELEASED, ...options });
    for (let i = 0; i < 2; i++) assertUntouched(await before.call('cloud_sandbox_create'));
    await before.close();
    const released = await list();
    assert.equal(released.length, 2);

    await daemon.restart('SIGTERM', FORKFENCE);
    const current = await list();
    for (const [i, sandbox] of released.entries()) {
      for (const [key, value] of Object.entries(sandbox).filter(([name]) => !name.endsWith('_ms')))
        assert.deepEqual(current[i][key], value, key);
    }
    const after = await daemon.session(options);
    assertDenied(await after.call('cloud_sandbox_create'), /max_live/);
    for (const { id } of released) assert.equal((await daemon.command(['kill', id])).status, 0);
    await cloud.empty();
    await waitFor('an empty ledger', async () => (await list()).length === 0);
  });
}

test("the release's audit log is read whole with its rotated parts, learned from, and continued", async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED, flags: ['--audit-size', '8KiB'] });
  const { scratch, audit: { path } } = daemon;
  const parts = () => readdirSync(scratch.directory).filter((name) => name.endsWith('.gz')).sort().reverse();
  const events = async (program) => parseLines(await output(program, 'events', '--json', path));
  async function fillTo(count, program) {
    const session = await daemon.session({ program, policy: { tools: { banned: { action: 'deny' } }, resources: { call: { processes: 10 } } } });
    await session.call('banned');
    await session.work('fork 50', { until: 'never' });
    while (parts().length < count) await session.work('fork 3');
    await session.close();
    await daemon.stop();
  }

  await fillTo(2, RELEASED);
  const written = parseLines(parts().map((name) => gunzipSync(readFileSync(scratch.path(name)))).join('') + scratch.read('audit.jsonl'));
  assert.equal(written[0].event, 'session.start');
  assert.deepEqual(await events(FORKFENCE), written);
  const lineCounts = await Promise.all([RELEASED, FORKFENCE].map(async (program) => (await output(program, 'events', path)).split('\n').length));
  assert.equal(lineCounts[1], lineCounts[0]);

  const strict = new Scratch().policy({ resources: { call: { processes: 1 } } });
  const [released, current] = await Promise.all([RELEASED, FORKFENCE].map((program) => runToEnd([program, 'check', strict, '--replay', path])));
  assert.deepEqual([current.status, current.stdout.match(/\d+/g)], [released.status, released.stdout.match(/\d+/g)]);
  for (const program of [RELEASED, FORKFENCE]) {
    const learned = new Scratch().write('policy', await output(program, 'learn', path));
    assert.match(await output(FORKFENCE, 'check', learned), /work/);
  }

  await daemon.restart('SIGTERM', FORKFENCE);
  await fillTo(parts().length + 1, FORKFENCE);
  const continued = await events(FORKFENCE);
  assert.deepEqual(continued.slice(0, written.length), written);
  assert.equal(continued.filter(({ event }) => event === 'session.end').length, 2);
});
