// How the proxy and its sessions end.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import {
  Daemon, HttpFence, INITIALIZE, Process, assertRefused, assertUntouched, modernRequest, startUpstream, toolCall, waitFor,
  workloadArgv,
} from './lib/index.js';

const steps = (id, list) => toolCall(id, 'work', { steps: list });
const LOG = { send: { method: 'notifications/message', params: {} } };
const health = (proxy, path) => proxy.ask({ method: 'GET', path });

/** Starts a process that outlives its call. */
async function leaveProcess(proxy, headers, name) {
  await proxy.ask({ headers, body: steps(name, [{ start: workloadArgv('idle', proxy.scratch, { ready: name, until: 'never' }) }]) });
  return Process.announced(proxy.scratch, name);
}

test('an idle session ends with its processes and descriptors, and one with a stream stays', async (t) => {
  const proxy = await HttpFence.open(t, { flags: ['--idle-timeout', '1s'] });
  const descriptors = () => readdirSync(`/proc/${proxy.gate.pid}/fd`).length;
  const atRest = descriptors();
  const watched = await proxy.initialize();
  const stream = await proxy.start({ method: 'GET', headers: watched }).answer;
  const kept = await leaveProcess(proxy, watched, 'kept');
  const idle = await proxy.initialize();
  await (await leaveProcess(proxy, idle, 'idle')).gone();
  assertRefused(await proxy.ask({ headers: idle, body: { id: 1, method: 'ping' } }), 404, /has ended because it was idle/);
  await proxy.audit.event('session.end', { reason: 'idle' });
  assert.ok(kept.alive);
  stream.drop();
  await kept.gone();
  await waitFor('the descriptors to be closed', () => descriptors() === atRest);
});

test('SIGTERM lets a call finish, refuses new ones, and leaves nothing', async (t) => {
  const proxy = await HttpFence.open(t);
  const headers = await proxy.initialize();
  await leaveProcess(proxy, headers, 'left');
  const family = proxy.gate.descendants();
  const stream = await proxy.start({ method: 'GET', headers }).answer;
  const call = await proxy.start({ headers, body: steps(1, [LOG, { until: proxy.scratch.path('go') }]) }).answer;
  assert.equal((await health(proxy, '/readyz')).status, 200);

  proxy.gate.kill('SIGTERM');
  await waitFor('/readyz to fail', async () => (await health(proxy, '/readyz')).status === 503);
  assert.equal((await health(proxy, '/healthz')).status, 200);
  assertRefused(await proxy.ask({ headers, body: toolCall(2, 'work') }), 503, /stopping/);
  assertRefused(await proxy.ask({ body: INITIALIZE }), 503, /stopping/);
  proxy.scratch.write('go');
  assertUntouched((await call.ended).reply.result);
  assert.ok((await stream.ended).response.complete);
  assert.equal(await proxy.exited, 0);
  assert.deepEqual(family.filter(({ alive }) => alive), []);
  assert.equal(proxy.audit.events('session.end').length, 1);
});

test('a call that outlasts the drain, or a second signal, gets an error', async (t) => {
  await Promise.all([['100ms', false], ['1h', true]].map(async ([patience, again]) => {
    const proxy = await HttpFence.open(t, { flags: ['--no-probe', '--drain-timeout', patience] });
    const call = await proxy.start(modernRequest(steps(1, [LOG, { hang: true }]))).answer;
    proxy.gate.kill('SIGTERM');
    if (again) {
      await waitFor('the drain', async () => (await health(proxy, '/readyz')).status === 503);
      proxy.gate.kill('SIGTERM');
    }
    assert.match((await call.ended).reply.error.message, /the proxy is stopping/);
    assert.equal(await proxy.exited, 0);
  }));
});

test('the death of its private daemon ends the proxy and every process', async (t) => {
  const proxy = await HttpFence.open(t);
  await leaveProcess(proxy, await proxy.initialize(), 'left');
  const family = proxy.gate.descendants();
  proxy.gate.privateDaemon().kill();
  assert.equal(await proxy.exited, 1);
  assert.deepEqual(family.filter(({ alive }) => alive), []);
});

test("with the host's daemon, a session can be killed by an operator, and readiness follows the daemon", async (t) => {
  const daemon = await Daemon.open(t);
  const proxy = await HttpFence.open(t, { daemon });
  const headers = await proxy.initialize();
  const left = await leaveProcess(proxy, headers, 'left');
  const { session } = await daemon.audit.event('session.start');
  assert.equal((await daemon.command(['kill', session])).status, 0);
  await left.gone();
  await waitFor('the session to be gone', async () => (await proxy.ask({ headers, body: { id: 1, method: 'ping' } })).status === 404);

  assert.equal((await health(proxy, '/readyz')).status, 200);
  await daemon.stop();
  assert.equal((await health(proxy, '/readyz')).text, 'the daemon cannot be reached\n');
  assertRefused(await proxy.ask({ body: INITIALIZE }), 502, /daemon/);
  await daemon.start();
  await proxy.initialize();
  assert.equal(await proxy.close(), 0);
});

for (const backEnd of ['stdio servers', 'an upstream']) {
  test(`while the daemon is down, nothing that is asked of a proxy for ${backEnd} holds up another request`, async (t) => {
    const daemon = await Daemon.open(t);
    const upstream = backEnd === 'an upstream' && { server: [], flags: ['--upstream', (await startUpstream(t)).url('/mcp')] };
    const proxy = await HttpFence.open(t, { daemon, ...upstream });
    const [headers, ending] = [await proxy.initialize(), await proxy.initialize()];
    await daemon.stop();

    // A /readyz that waited 5 s for the daemon, within the event loop, would make these take 100 s.
    const statuses = [];
    const call = proxy.ask({ headers, body: toolCall(1, 'echo') });
    const probes = Array.from({ length: 20 }, () => health(proxy, '/readyz').then(({ status }) => statuses.push(status)));
    const others = [{ body: INITIALIZE }, { method: 'DELETE', headers: ending }].map((request) => proxy.ask(request));
    await waitFor('every /readyz', () => statuses.length === probes.length);
    assert.deepEqual(statuses, Array(20).fill(503));
    assert.equal((await health(proxy, '/healthz')).status, 200);
    await daemon.start();
    await Promise.all([call, ...others]);
    assert.equal(await proxy.close(), 0);
  });
}
