// idle_timeout: a session that nobody uses ends, and one that is in use does not.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Daemon, HttpFence, RawSession, assertUntouched, startUpstream, viaBridge, waitFor } from './lib/index.js';

const idleFor = (limit) => ({ resources: { session: { idle_timeout: limit } } });
const limitsOf = ({ audit }) => audit.events('limit').map(({ limit, max, action, level }) => [limit, max, action, level]);

async function assertEnded(session, seconds) {
  await session.audit.event('session.end');
  assert.deepEqual(limitsOf(session).filter(([limit]) => limit !== 'shutdown_grace'), [['idle_timeout', seconds, 'kill', 'session']]);
  await waitFor('the reason', () => session.stderr.includes(`unused for its idle_timeout of ${seconds}s`));
}

describe('idle_timeout', { concurrency: 3 }, () => {
  for (const flags of [[], ['--no-probe']]) {
    test(`a forgotten session ends, and its server sees the end of its input, with [${flags}]`, async (t) => {
      const session = RawSession.open(t, { policy: idleFor('1s'), flags });
      await session.initialize();
      await assertEnded(session, 1);
      assert.deepEqual(await session.exited, { status: 0, signal: null });
      assert.doesNotMatch(session.stderr, /not enforced/);
    });
  }

  test('a call in flight keeps the session, which ends only once that is answered', async (t) => {
    const session = RawSession.open(t, { flags: ['--session-limit', 'idle_timeout=1s'] });
    assertUntouched(await session.launch(['sleep', '2.5']));
    await assertEnded(session, 1);
    const [answered, limit] = ['call.end', 'limit'].map((kind) => Date.parse(session.audit.events(kind)[0].time));
    assert.ok(limit > answered);
  });

  test('another request in flight keeps the session, and a subscription does not', async (t) => {
    const server = ['sh', '-c', `read a; read b; sleep 2.5; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; cat`];
    const session = RawSession.open(t, { policy: idleFor('1s'), server });
    session.send({ id: 'news', method: 'subscriptions/listen' });
    assert.deepEqual((await session.request('resources/read')).result, {});
    await assertEnded(session, 1);
  });

  for (const [side, script] of [['client', 'head -n 40 >/dev/null'], ['server', 'for i in $(seq 40); do echo "$0"; sleep 0.1; done']]) {
    test(`notifications from the ${side} keep the session`, async (t) => {
      const note = JSON.stringify({ jsonrpc: '2.0', method: 'note' });
      const session = RawSession.open(t, { policy: idleFor('2s'), server: ['sh', '-c', `${script}; exit 7`, note] });
      await session.audit.event('session.start');
      const sender = side === 'client' && setInterval(() => session.send(note), 100);
      t.after(() => clearInterval(sender));
      assert.equal((await session.exited).status, 7);
      assert.deepEqual(limitsOf(session), []);
    });
  }

  test("a server's lines that are no message do not keep the session", async (t) => {
    const server = ['sh', '-c', 'for i in $(seq 150); do echo still here; sleep 0.1; done; exit 7'];
    await assertEnded(RawSession.open(t, { policy: idleFor('1s'), server }), 1);
  });

  test('it goes on counting while the daemon restarts', async (t) => {
    const daemon = await Daemon.open(t);
    const session = await daemon.rawSession({ policy: idleFor('1s') });
    const call = session.work('idle', { ready: 'ready', until: 'done' });
    await session.scratch.until('ready');
    await daemon.restart('SIGKILL');
    session.scratch.write('done');
    assertUntouched(await call);
    await assertEnded(session, 1);
  });

  test('--observe logs it, and the session goes on', async (t) => {
    const session = RawSession.open(t, { policy: idleFor('1s'), flags: ['--observe'] });
    await session.audit.event('limit');
    assertUntouched(await session.call('work'));
    assert.deepEqual(limitsOf(session), [['idle_timeout', 1, 'observe', 'session']]);
  });

  test('a ceiling that a restarted daemon brings holds a live session, even under --observe', async (t) => {
    const daemon = await Daemon.open(t, { policy: {} });
    const session = await daemon.rawSession({ policy: idleFor('1h'), flags: ['--observe'] });
    daemon.scratch.policy(idleFor('1s'));
    await daemon.restart('SIGKILL');
    await assertEnded(session, 1);
  });

  test('a session of the proxy ends, and its client gets 404', async (t) => {
    const proxy = await HttpFence.open(t, { policy: idleFor('2s') });
    const headers = await proxy.initialize();
    await assertEnded(proxy, 2);
    assert.equal((await proxy.ask({ headers, body: { id: 1, method: 'ping' } })).status, 404);
    assert.doesNotMatch(proxy.stderr, /before the server answered|exited/);
  });

  test('a session with an upstream ends', async (t) => {
    const upstream = await startUpstream(t);
    const session = RawSession.open(t, viaBridge(upstream.url('/mcp'), { policy: idleFor('1s') }));
    await session.initialize();
    await assertEnded(session, 1);
    await session.gate.gone();
  });
});
