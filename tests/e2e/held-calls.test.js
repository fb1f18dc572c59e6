// What a gate does with a call that must wait for room. A script plays the daemon, so each order of events is certain.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  FORKFENCE, HttpFence, RawSession, Scratch, Session, assertDenied, assertUntouched, forkfence, mockUpstream, modernRequest,
  textOf, toolCall, waitFor,
} from './lib/index.js';
import { ScriptedDaemon, waitText } from './lib/scripted-daemon.js';

const TOKEN = { _meta: { progressToken: 'p' } };
const progressOf = (messages) => messages.filter(({ method }) => method === 'notifications/progress').map(({ params }) => params);
const namesOf = (session) => session.receivedCalls().map(({ name }) => name);
const cancel = (session, requestId) => session.send({ method: 'notifications/cancelled', params: { requestId } });

/** A daemon with no room for `big`, and a session. The test's own requests have texts as their ids. */
async function open(t, policy) {
  const daemon = await ScriptedDaemon.open('big');
  const session = RawSession.open(t, { daemon, policy });
  await session.initialize();
  return [daemon, session];
}

/** Has the session take another policy. */
async function reload(daemon, session, policy) {
  const opening = await daemon.hears('open');
  session.scratch.policy(policy);
  daemon.tell(opening, { op: 'reread', reload: 1 });
  await daemon.hears('propose');
  daemon.tell(opening, { op: 'switch', reload: 1, accepted: true });
  await daemon.hears('switched');
}

describe('a held call', { concurrency: 4 }, () => {
  test('is overtaken, is asked about again in the same words, and reaches the server as it was sent', async (t) => {
    const [daemon, session] = await open(t, { tools: { big: { rate_limit: '1/hour' } } });
    const line = '{"jsonrpc":"2.0", "id":"a", "method":"tools/call", "params":{"name":"big","arguments":{"word":"make"}}}';

    session.send(line);
    assertUntouched(await session.call('small'));
    const { waited, waited_ms, ...again } = await daemon.hears('admit', { tool: 'big' }, 1);
    assert.deepEqual(again, daemon.all('admit')[0]);
    assert.deepEqual([again.can_wait, again.words, again.charges.length, waited], [true, ['make'], 1, true]);
    assert.ok(waited_ms >= 900, `${waited_ms}`);

    daemon.makeRoom('big');
    assertUntouched((await session.reply('a')).result);
    assert.deepEqual(namesOf(session), ['small', 'big']);
    assert.ok(session.receivedText().endsWith(`\n${line}\n`));
    assert.deepEqual(daemon.all('end', { n: again.n }).map(({ outcome }) => outcome), ['ok']);
    assert.deepEqual(progressOf(session.messages), []);
  });

  test('is asked about when the daemon says that there is room, before an older one', async (t) => {
    const [daemon, session] = await open(t);
    daemon.unanswered.add('big');

    session.send(toolCall('a', 'big'));
    daemon.decide(await daemon.hears('admit', { n: 1 }));
    session.send(toolCall('b', 'big'));
    daemon.decide(await daemon.hears('admit', { n: 2 }));
    const [admit] = await Promise.all([1, 2].map((n) => daemon.hears('admit', { n }, 1)));
    daemon.tell(admit, ...[1, 2].map((n) => ({ op: 'verdict', n, wait: 'w' })), { op: 'room', n: 2 });
    daemon.unanswered.clear();
    daemon.full.clear();
    await Promise.all([session.reply('a'), session.reply('b')]);
    assert.deepEqual(daemon.all('admit').slice(4).map(({ n }) => n), [2, 1]);
  });

  for (const [name, policy] of Object.entries({
    'concurrent_calls': { resources: { session: { concurrent_calls: 1 } } },
    'its own serial': { tools: { big: { serial: true } } },
    "the next call's serial": { tools: { small: { serial: true } } },
  })) {
    test(`keeps its turn under ${name}`, async (t) => {
      const [daemon, session] = await open(t, policy);

      session.send(toolCall('a', 'big'));
      session.send(toolCall('b', 'small'));
      await daemon.hears('admit', { tool: 'big' }, 1);
      assert.deepEqual(daemon.all('admit', { tool: 'small' }), []);
      daemon.makeRoom('big');
      await session.reply('b');
      assert.deepEqual(namesOf(session), ['big', 'small']);
    });
  }

  for (const isAsked of [false, true]) {
    test(`that is cancelled ${isAsked ? 'while the daemon is asked again' : 'in the queue'} is ended there, and frees its turn`, async (t) => {
      const [daemon, session] = await open(t, { resources: { session: { concurrent_calls: 1 } } });

      session.send(toolCall('a', 'big'));
      session.send(toolCall('b', 'small'));
      await session.request('ping');
      if (isAsked) daemon.unanswered.add('big');
      const admit = isAsked && await daemon.hears('admit', { tool: 'big' }, daemon.all('admit').length);
      cancel(session, 'a');
      assertUntouched((await session.reply('b')).result);
      if (isAsked) daemon.decide(admit);
      await daemon.hears('end', { n: 1 });
      await session.close();
      assert.deepEqual(daemon.all('end', { n: 1 }).map(({ outcome }) => outcome), ['cancelled']);
      assert.deepEqual(namesOf(session), ['small']);
      assert.ok(!session.messages.some(({ id }) => id === 'a'));
    });
  }

  test('is refused when the session ends', async (t) => {
    const [daemon, session] = await open(t);

    session.send(toolCall('a', 'big'));
    await session.request('ping');
    session.gate.kill('SIGTERM');
    assert.match(textOf((await session.reply('a')).result), /the session ended while the call waited/);
    await session.close();
    assert.deepEqual(namesOf(session), []);
    assert.equal(daemon.all('close').length, 1);
  });

  test('is refused if its verdict comes after the session has begun to close', async (t) => {
    const [daemon, session] = await open(t);
    daemon.unanswered.add('big');
    daemon.unanswered.add('close');

    session.send(toolCall('a', 'big'));
    const admit = await daemon.hears('admit');
    session.gate.kill('SIGTERM');
    await daemon.hears('close');
    daemon.decide(admit);
    assert.match(textOf((await session.reply('a')).result), /the session ended while the call waited/);
    daemon.tell(admit, { op: 'closed' });
  });

  for (const isAsked of [false, true]) {
    test(`is judged by a policy that is reloaded ${isAsked ? 'before its verdict' : 'while it waits'}`, async (t) => {
      const [daemon, session] = await open(t, {});
      if (isAsked) daemon.unanswered.add('big');

      session.send(toolCall('a', 'big', { path: '/etc' }));
      const admit = await daemon.hears('admit');
      await reload(daemon, session, { tools: { big: { deny_if: [{ conditions: [{ path: 'args.path', op: 'eq', value: '/etc' }] }] } } });
      if (isAsked) daemon.decide(admit);
      assertDenied((await session.reply('a')).result);
      await daemon.hears('deny', { n: admit.n, waited: true });
      await daemon.hears('end', { n: admit.n, outcome: 'cancelled' });
      assert.deepEqual(namesOf(session), []);
    });
  }

  test('stays approved', async (t) => {
    const [daemon, session] = await open(t, { tools: { big: { action: 'require_approval' } } });

    session.send(toolCall('a', 'big'));
    daemon.tell(await daemon.hears('hold'), { op: 'ruling', n: 1, allow: true });
    await daemon.hears('admit', {}, 1);
    daemon.makeRoom('big');
    assertUntouched((await session.reply('a')).result);
    assert.equal(daemon.all('hold').length, 1);
  });

  test('outlasts a restart of the daemon, and keeps the session from being idle', async (t) => {
    const daemon = await ScriptedDaemon.open('big');
    const session = RawSession.open(t, { daemon, policy: {} });
    await session.initialize();

    session.send(toolCall('a', 'big'));
    await session.request('ping');
    await reload(daemon, session, { resources: { session: { idle_timeout: '200ms' } } });
    daemon.hangUp(await daemon.hears('admit'));
    assert.deepEqual((await daemon.hears('resume')).calls, []);
    await daemon.hears('admit', {}, daemon.all('admit').length);
    daemon.full.clear();
    assertUntouched((await session.reply('a')).result);
  });

  test('is refused if the queue is full', async (t) => {
    const [daemon, session] = await open(t, { tools: { risky: { action: 'require_approval' } } });

    for (let i = 1; i <= 255; i++) session.send(toolCall(`risky ${i}`, 'risky'));
    daemon.unanswered.add('big');
    session.send(toolCall('a', 'big'));
    daemon.decide(await daemon.hears('admit', { n: 256 }));
    // While the daemon is asked again, another call takes the last place. The first call is kept all the same.
    const again = await daemon.hears('admit', { n: 256 }, 1);
    session.send(toolCall('risky 256', 'risky'));
    await daemon.hears('hold', { n: 257 });
    daemon.unanswered.clear();
    daemon.decide(again);
    session.send(toolCall('b', 'big'));
    assert.match(textOf((await session.reply('b')).result), /the queue is full/);
    await daemon.hears('deny', { n: 258, rule: 'queue' });
    await daemon.hears('end', { n: 258, outcome: 'cancelled' });
    daemon.makeRoom('big');
    assertUntouched((await session.reply('a')).result);
  });

  test('is never one of a batch', async (t) => {
    const [daemon, session] = await open(t);

    session.send(JSON.stringify([{ jsonrpc: '2.0', ...toolCall('a', 'big') }]));
    assertUntouched((await session.reply('a')).result);
    assert.deepEqual(daemon.all('admit').map(({ can_wait }) => can_wait), [undefined]);
  });

  test('of exec says so once, and then runs', async () => {
    const daemon = await ScriptedDaemon.open('big');
    const ended = forkfence(['exec', '--socket', daemon.socket, '--tool', 'big', '--', 'echo', 'ran']);

    assert.deepEqual((await daemon.hears('admit', {}, 1)).words, ['echo ran']);
    assert.deepEqual(daemon.all('enrol'), []);
    daemon.makeRoom('big');
    assert.deepEqual(await ended, { status: 0, signal: null, stdout: 'ran\n', stderr: `${waitText('big')}\n` });
  });
});

describe('progress', { concurrency: 4 }, () => {
  test("rises through a wait, the server's own values and a pause", async (t) => {
    const [daemon, session] = await open(t);
    const report = (progress) => ({ send: { method: 'notifications/progress', params: { progressToken: 'p', progress, total: 2 } } });
    const steps = [report(0), report(1), { until: session.scratch.path('go') }, report(2)];
    const seen = () => progressOf(session.messages);

    session.send(toolCall('a', 'big', { steps }, TOKEN));
    await waitFor('progress', () => seen().length);
    daemon.makeRoom('big');
    await waitFor("the server's progress", () => seen().at(-1).progress === 1);
    await waitFor('word of the pause', () => {
      daemon.tell(daemon.all('admit')[0], { op: 'waiting', n: 1, text: 'paused' });
      return seen().at(-1).message === 'paused';
    });
    session.scratch.write('go');
    await session.reply('a');

    assert.deepEqual(seen()[0], { progressToken: 'p', progress: 1e-9, message: waitText('big') });
    assert.deepEqual(seen().find(({ message }) => message === 'paused'), { progressToken: 'p', progress: 1.000000001, total: 2, message: 'paused' });
    assert.deepEqual(seen().filter(({ message }) => !message).map(({ progress }) => Math.round(progress)), [0, 1, 2]);
    assert.ok(seen().every(({ progress }, i) => !i || progress > seen()[i - 1].progress), JSON.stringify(seen()));
  });

  /** Each gives a client of the official SDK, whose server answers a call once `go` exists. */
  const CLIENTS = {
    async run(t, daemon) {
      return (await Session.open(t, { daemon })).client;
    },
    async 'run --upstream'(t, daemon, url) {
      return (await Session.open(t, { direct: true, server: [FORKFENCE, 'run', '--upstream', url, '--socket', daemon.socket] })).client;
    },
    async proxy(t, daemon) {
      return (await HttpFence.open(t, { daemon })).connect('legacy');
    },
    async 'proxy --upstream'(t, daemon, url) {
      return (await HttpFence.open(t, { daemon, server: [], flags: ['--upstream', url] })).connect('legacy');
    },
  };

  /** It answers in plain JSON, so any stream is the proxy's own. */
  function jsonUpstream(t, scratch) {
    return mockUpstream(t, async (request, response, { id, method, params }) => {
      if (id === undefined) return response.writeHead(request.method === 'GET' ? 405 : 202).end();
      if (method === 'tools/call') await waitFor('the test', () => scratch.has('go'), 60_000);
      const opened = { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'mock', version: '1' } };
      response.writeHead(200, { 'Content-Type': 'application/json', 'Mcp-Session-Id': 'one' });
      response.end(JSON.stringify({ jsonrpc: '2.0', id, result: method === 'initialize' ? opened : { content: [] } }));
    });
  }

  for (const [name, connect] of Object.entries(CLIENTS)) {
    test(`keeps the SDK's client of ${name} from timing out while a call is held and then paused`, async (t) => {
      const scratch = new Scratch();
      const daemon = await ScriptedDaemon.open('big');
      const client = await connect(t, daemon, await jsonUpstream(t, scratch));
      const seen = [];
      const count = (text) => seen.filter(({ message }) => message === text).length;
      const options = { timeout: 6000, resetTimeoutOnProgress: true, onprogress: (step) => seen.push(step) };
      const result = client.callTool({ name: 'big', arguments: { steps: [{ until: scratch.path('go') }] } }, undefined, options);

      // Eight notifications take at least 6.3 s.
      await waitFor('word of the wait', () => count(waitText('big')) >= 4, 30_000);
      daemon.makeRoom('big');
      const [admit] = daemon.all('admit');
      const pause = setInterval(() => daemon.tell(admit, { op: 'waiting', n: admit.n, text: 'paused' }), 100);
      await waitFor('word of the pause', () => count('paused') >= 4, 30_000).finally(() => clearInterval(pause));
      scratch.write('go');
      assertUntouched(await result);
      assert.ok(seen.every(({ progress }, i) => !i || progress > seen[i - 1].progress), JSON.stringify(seen));
    });
  }

  for (const name of ['proxy', 'proxy --upstream']) {
    const openProxy = async (t, daemon, scratch) =>
      HttpFence.open(t, name === 'proxy' ? { daemon } : { daemon, server: [], flags: ['--upstream', await jsonUpstream(t, scratch)] });

    test(`is left out for a client of ${name} that accepts only JSON`, async (t) => {
      const scratch = new Scratch();
      const daemon = await ScriptedDaemon.open('big');
      const proxy = await openProxy(t, daemon, scratch);
      const headers = { ...await proxy.initialize(), Accept: 'application/json' };
      const answer = proxy.ask({ headers, body: toolCall(1, 'big', {}, TOKEN) });

      await daemon.hears('admit', {}, 1);
      scratch.write('go');
      daemon.makeRoom('big');
      assert.equal((await answer).headers['content-type'], 'application/json');
      assertUntouched((await answer).reply.result);
    });

    test(`has the token of a modern client of ${name}, who cancels the call by leaving`, async (t) => {
      const daemon = await ScriptedDaemon.open('big');
      const proxy = await openProxy(t, daemon, new Scratch());
      const answer = await proxy.start(modernRequest(toolCall(1, 'big', {}, TOKEN))).answer;

      await waitFor('progress', () => answer.messages.length);
      assert.deepEqual(answer.messages[0].params, { progressToken: 'p', progress: 1e-9, message: waitText('big') });
      answer.drop();
      await daemon.hears('end', { n: 1, outcome: 'cancelled' });
    });
  }
});
