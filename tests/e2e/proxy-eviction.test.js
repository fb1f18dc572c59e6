// At --max-sessions, an idle session gives way to a new one.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Daemon, HttpFence, INITIALIZE, Process, Scratch, assertRefused, assertUntouched, bearer, modernRequest, startUpstream,
  taskServer, textOf, toolCall, waitFor, workloadArgv,
} from './lib/index.js';

const [ADA, BOB] = ['a'.repeat(32), 'b'.repeat(32)];
const PING = { id: 'ping', method: 'ping' };

/** The proxy evicts only what has been idle for 2 s, so here the time itself is the condition. */
const becomeIdle = () => sleep(2100);
const statuses = (proxy, sessions) => Promise.all(sessions.map(async (headers) => (await proxy.ask({ headers, body: PING })).status));
const evictions = (proxy) => [...proxy.stderr.matchAll(/evicted a session of (\w+) .* for one of (\w+)/g)].map((found) => found.slice(1));

const BACK_ENDS = {
  'stdio servers': {
    end: 'session.end',
    open: (t, flags) => HttpFence.open(t, { flags: ['--no-probe', ...flags] }),
    until: (path) => toolCall(1, 'work', { steps: [{ until: path }] }),
  },
  'an upstream': {
    end: 'party.end',
    open: async (t, flags, path = '/mcp') => HttpFence.open(t, { server: [], flags: ['--upstream', (await startUpstream(t)).url(path), ...flags] }),
    until: (path) => toolCall(1, 'run', { argv: ['timeout', '50', 'sh', '-c', `until [ -e ${path} ]; do sleep 0.05; done`] }),
  },
};

for (const [name, backEnd] of Object.entries(BACK_ENDS)) {
  const open = (t, most, path) =>
    backEnd.open(t, ['--max-sessions', `${most}`, '--tokens', new Scratch().write('tokens', `${ADA} ada\n${BOB} bob\n`)], path);

  describe(`in front of ${name}`, { concurrency: 2 }, () => {
    test('sessions that the official SDK has closed, or holds open unused, give way to its next clients', async (t) => {
      const proxy = await open(t, 2);
      const connect = () => proxy.connect('legacy', { token: ADA });
      await (await connect()).close();
      const unused = await connect();
      await becomeIdle();
      for (const client of await Promise.all([connect(), connect()])) assertUntouched(await client.callTool({ name: 'echo', arguments: {} }));
      await assert.rejects(unused.ping(), /idle, and has ended to make room for another \(--max-sessions\)/);
      assert.deepEqual(evictions(proxy), [['ada', 'ada'], ['ada', 'ada']]);
      await waitFor('both ends in the log', () => proxy.audit.events(backEnd.end, { reason: 'evicted' }).length === 2);
    });

    test("the grant's own longest idle session goes first, and then another grant's", async (t) => {
      const proxy = await open(t, 4);
      const sessions = [];
      for (const token of [ADA, ADA, BOB, BOB]) sessions.push(await proxy.initialize(bearer(token)));
      const [adaUsed, adaIdle, bobUsed, bobIdle] = sessions;
      await statuses(proxy, [adaUsed, bobUsed]);
      const stream = await proxy.start({ method: 'GET', headers: bobIdle }).answer;
      await proxy.start({ method: 'GET', headers: bobUsed }).answer;
      await becomeIdle();

      const bobNew = await proxy.initialize(bearer(BOB));
      await stream.ended;
      assertRefused(await proxy.ask({ headers: bobIdle, body: PING }), 404, /to make room/);
      assertRefused(await proxy.ask({ headers: { ...bobIdle, ...bearer(ADA) }, body: PING }), 404, /is not known/);

      for (const headers of [bobUsed, bobNew]) proxy.start({ headers, body: backEnd.until(proxy.scratch.path('go')) }).answer.catch(() => {});
      await waitFor('both calls', () => proxy.audit.events('call.start').length === 2);
      await proxy.initialize(bearer(BOB));
      assert.deepEqual(await statuses(proxy, [adaUsed, adaIdle, bobUsed, bobNew]), [200, 404, 200, 200]);
      assert.deepEqual(evictions(proxy), [['bob', 'bob'], ['ada', 'bob']]);
      proxy.scratch.write('go');
    });

    for (const [whose, token] of [["the grant's own", ADA], ["another grant's", BOB]]) {
      test(`of ${whose} sessions, one with no open stream goes before one that has been idle for longer`, async (t) => {
        const proxy = await open(t, 2);
        const connected = await proxy.initialize(bearer(ADA));
        assert.equal((await proxy.start({ method: 'GET', headers: connected }).answer).status, 200);
        const abandoned = await proxy.initialize(bearer(ADA));
        await becomeIdle();
        await proxy.initialize(bearer(token));
        assert.deepEqual(await statuses(proxy, [connected, abandoned]), [200, 404]);
      });
    }

    test('a session with a call in flight stays, even when its client has lost the connection', async (t) => {
      const proxy = await open(t, 1);
      const headers = await proxy.initialize(bearer(ADA));
      const call = await proxy.start({ headers, body: backEnd.until(proxy.scratch.path('go')) }).answer;
      call.drop();
      await becomeIdle();
      const another = () => proxy.ask({ headers: bearer(ADA), body: INITIALIZE });
      assertRefused(await another(), 503, /none is idle/);
      proxy.scratch.write('go');
      await proxy.audit.event('call.end', { outcome: 'ok' });
      await waitFor('room', async () => (await another()).status === 200);
    });

    test("a grant's modern requests take one place between them, and its model hears of an eviction", async (t) => {
      const proxy = await open(t, 1, '/modern');
      const call = (token) => proxy.ask(modernRequest(toolCall(1, 'echo'), bearer(token)));
      await call(ADA);
      await becomeIdle();
      for (const { reply } of await Promise.all([BOB, BOB, BOB].map(call))) assertUntouched(reply.result);
      await becomeIdle();
      assert.match(textOf((await call(ADA)).reply.result), /previous session was idle, and was ended to make room/);
      assertUntouched((await call(ADA)).reply.result);
      assert.deepEqual(evictions(proxy), [['ada', 'bob'], ['bob', 'ada']]);
    });
  });
}

describe('an eviction', { concurrency: 2 }, () => {
  test("ends the session's processes before the next session starts", async (t) => {
    const proxy = await HttpFence.open(t, { flags: ['--max-sessions', '1'] });
    const start = workloadArgv('idle', proxy.scratch, { ready: 'left', until: 'never' });
    await proxy.ask({ headers: await proxy.initialize(), body: toolCall(1, 'work', { steps: [{ start }] }) });
    const left = await Process.announced(proxy.scratch, 'left');
    await becomeIdle();
    await proxy.initialize();
    assert.ok(!left.alive);
  });

  test('frees a place even if the processes of the session are kept', async (t) => {
    const proxy = await HttpFence.open(t, { flags: ['--max-sessions', '1', '--limit', 'on_session_end=keep'] });
    const start = workloadArgv('idle', proxy.scratch, { ready: 'kept', until: 'never' });
    await proxy.ask({ headers: await proxy.initialize(), body: toolCall(1, 'work', { steps: [{ start }] }) });
    const kept = await Process.announced(proxy.scratch, 'kept');
    t.after(() => kept.kill());
    await becomeIdle();
    await proxy.initialize();
    assert.ok(kept.alive);
    await proxy.close();
    assert.deepEqual(proxy.audit.events('session.end').map(({ reason }) => reason), ['evicted', undefined]);
  });

  test('leaves its place to the next client if the one that waited for it has gone', async (t) => {
    const proxy = await HttpFence.open(t, { flags: ['--no-probe', '--max-sessions', '1'], serverFlags: ['--stubborn'] });
    await proxy.initialize();
    await becomeIdle();
    const impatient = proxy.start({ body: INITIALIZE });
    impatient.answer.catch(() => {});
    await waitFor('the eviction', () => evictions(proxy).length);
    impatient.destroy();
    await waitFor('room', async () => (await proxy.ask({ body: INITIALIZE })).status === 200);
    assert.equal(evictions(proxy).length, 1);
  });

  test('spares a session whose call goes on as a task', async (t) => {
    const proxy = await HttpFence.open(t, { flags: ['--no-probe', '--max-sessions', '1'], server: taskServer('legacy') });
    const { reply } = await proxy.ask({ headers: await proxy.initialize(), body: toolCall(1, 'work', { hang: true }, { task: {} }) });
    assert.ok(reply.result.task);
    await becomeIdle();
    assertRefused(await proxy.ask({ body: INITIALIZE }), 503, /none is idle/);
  });

  test('is not made while the daemon is down, for a session that could not start', async (t) => {
    const daemon = await Daemon.open(t);
    const proxy = await HttpFence.open(t, { daemon, flags: ['--max-sessions', '1'] });
    const headers = await proxy.initialize();
    await daemon.stop();
    await becomeIdle();
    assertRefused(await proxy.ask({ body: INITIALIZE }), 503, /the daemon cannot be reached/);
    assert.deepEqual(await statuses(proxy, [headers]), [200]);
    await daemon.start();
    await proxy.close();
  });
});
