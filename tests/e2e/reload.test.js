// A call that waits is bound by a ceiling that is loaded meanwhile.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Cloud, Daemon, assertDenied, assertUntouched, waitFor } from './lib/index.js';

const CREATE = 'cloud_sandbox_create';
const VM = { create: { tool: CREATE, id: 'result.id' }, destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' } };
const HOLD = { action: 'require_approval' };

const held = (daemon, count) =>
  waitFor(`${count} held calls`, async () => {
    const { approvals } = JSON.parse((await daemon.command(['approvals', '--json'])).stdout);
    return approvals.length === count && approvals;
  });

/** The gate gets the ceiling before the daemon's next message, and the client sends nothing that would wake it. */
const reload = async (daemon, ceiling) => assert.match(await daemon.reload(ceiling), /reloaded/);

test("held calls are counted, limited and destroyed by a new ceiling's rules on sandboxes", async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t, { policy: {} });
  const session = await daemon.rawSession({ server: cloud.server, policy: { tools: { [CREATE]: HOLD } } });
  const calls = [session.call(CREATE), session.call(CREATE)];
  const approvals = await held(daemon, 2);
  await reload(daemon, { sandboxes: { vm: { ...VM, max_live: 1, on_session_end: 'destroy' } } });
  for (const { id } of approvals) assert.equal((await daemon.command(['approve', id])).status, 0);
  assertUntouched(await calls[0]);
  assertDenied(await calls[1], /ceiling's max_live/);
  await daemon.audit.event('sandbox.create', { id: 'vm-1', ceiling: true });
  await session.close();
  assert.deepEqual([cloud.requests, cloud.live.size], [{ POST: 1, DELETE: 1 }, 0]);
});

test("a queued call follows the new ceiling's rules on sandboxes, and not the old one's", async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t, { policy: { sandboxes: { old: { ...VM, max_live: 1 } } } });
  const session = await daemon.rawSession({ server: cloud.server, policy: { resources: { session: { concurrent_calls: 1 } } } });
  cloud.held.POST = true;
  const calls = [session.call(CREATE), session.call(CREATE)];
  await session.request('ping');
  await cloud.asked('POST');
  await reload(daemon, { sandboxes: { fresh: { ...VM, ttl: '1ms' } } });
  cloud.held.POST = false;
  (await Promise.all(calls)).forEach(assertUntouched);
  await daemon.audit.event('sandbox.destroy', { id: 'vm-2', kind: 'fresh', reason: 'ttl' });
  assert.deepEqual([...cloud.live], ['vm-1']);
});

test('a held call that the new ceiling makes serial waits for the call in flight', async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t, { policy: {} });
  const session = await daemon.rawSession({ server: cloud.server, policy: { tools: { sandbox_management: HOLD } } });
  cloud.held.POST = true;
  const calls = [session.call(CREATE), session.call('sandbox_management')];
  const [{ id }] = await held(daemon, 1);
  await reload(daemon, { tools: { sandbox_management: { serial: true } } });
  await daemon.command(['approve', id]);
  await session.request('ping');
  cloud.held.POST = false;
  (await Promise.all(calls)).forEach(assertUntouched);
  assert.deepEqual(session.messages.map((message) => message.id), [1, 4, 2, 3]);
});

test("a held call times out by the new ceiling's shorter approval_timeout", async (t) => {
  const daemon = await Daemon.open(t, { policy: { tools: { brief: HOLD, long: HOLD } } });
  const session = await daemon.rawSession();
  const brief = session.call('brief');
  session.send({ id: 'long', method: 'tools/call', params: { name: 'long' } });
  await held(daemon, 2);
  await reload(daemon, { tools: { brief: { ...HOLD, approval_timeout: '1ms' }, long: { ...HOLD, approval_timeout: '2m' } } });
  assertDenied(await brief, /timed out after 1 ?ms/);
  const [{ tool, remaining_ms: remaining }] = await held(daemon, 1);
  assert.equal(tool, 'long');
  assert.ok(remaining <= 120_000, `${remaining}`);
});
