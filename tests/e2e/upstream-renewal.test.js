// An upstream that forgets its sessions.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import {
  HttpFence, RawSession, Session, assertDenied, assertUntouched, mockUpstream, startUpstream, toolCall, viaBridge, waitFor,
} from './lib/index.js';

const policy = { tools: { echo: { limits: [{ counter: 'calls', window: 'day', max: 5, scope: 'session' }] } } };
const FRONTS = {
  async run(t, url) {
    const fence = await Session.open(t, viaBridge(url, { policy }));
    return { fence, client: fence.client };
  },
  async proxy(t, url) {
    const fence = await HttpFence.open(t, { server: [], policy, flags: ['--upstream', url] });
    return { fence, client: await fence.connect('legacy') };
  },
};

/** A server whose one session is `server.session`. A test may answer in its place from `server.intercept`. */
async function forgetful(t) {
  const server = { seen: [], sessions: 0, version: '2025-06-18', unknown: 404, intercept: () => false };
  const url = await mockUpstream(t, ({ method: verb, headers }, response, { id, method, params }) => {
    const session = headers['mcp-session-id'];
    const send = (result) => response.end(JSON.stringify({ jsonrpc: '2.0', id, result }));
    if (verb !== 'POST') return response.writeHead(headers['last-event-id'] && session !== server.session ? 404 : 405).end();
    server.seen.push(`${method} ${session ?? JSON.stringify(params.clientInfo.name)}`);
    if (server.intercept(response, { id, method })) return undefined;
    if (method === 'initialize') {
      response.setHeader('Mcp-Session-Id', (server.session = `s${++server.sessions}`));
      return send({ protocolVersion: server.version });
    }
    if (session !== server.session) return response.writeHead(server.unknown).end();
    return id === undefined ? response.writeHead(202).end() : send({ content: [] });
  });
  const session = RawSession.open(t, viaBridge(url));
  await session.initialize();
  await session.request('ping');
  server.seen.length = 0;
  return { server, session };
}

describe('a forgotten session', { concurrency: 3 }, () => {
  for (const [name, open] of Object.entries(FRONTS)) {
    for (const status of ['404', '400']) {
      test(`is replaced after a ${status} under \`${name}\`, and each call counts once`, async (t) => {
        const upstream = await startUpstream(t, ['--unknown', status]);
        const { fence, client } = await open(t, upstream.url('/mcp'));
        const echo = (text = '') => client.callTool({ name: 'echo', arguments: { text } });
        assertUntouched(await echo());
        await fetch(upstream.url('/forget'));
        (await Promise.all([echo(), echo('x'.repeat(2 ** 20)), echo()])).forEach((result) => assertUntouched(result));
        await fetch(upstream.url('/forget'));
        assertUntouched(await echo());
        assertDenied(await echo());
        assert.equal(upstream.seen().filter(({ headers }) => headers && !headers['mcp-session-id']).length, 3);
        await waitFor('the notices', () => fence.stderr.match(/a new one has been opened/g)?.length === 2);
        await fence.close();
        assert.deepEqual(fence.audit.events('call.start').map(({ decision }) => decision), [...Array(5).fill('allow'), 'deny']);
      });
    }
  }

  test("is replaced after a restart, and the new server's own messages arrive", async (t) => {
    const first = await startUpstream(t);
    const session = await Session.open(t, viaBridge(first.url('/mcp')));
    assertUntouched(await session.call('echo'));
    first.process.kill();
    await first.process.gone();
    const second = await startUpstream(t, ['--port', String(first.port)]);

    let changed = false;
    session.client.setNotificationHandler(ToolListChangedNotificationSchema, () => (changed = true));
    await waitFor('the notification', async () => (await session.call('echo', { announce: true })) && changed);
    await session.close();
    assert.ok(second.seen().some(({ method }) => method === 'DELETE'));
  });

  test("gets the client's own handshake, of which the client sees nothing", async (t) => {
    const { server, session } = await forgetful(t);
    const lines = session.lines.length;
    server.session = null;
    assertUntouched(await session.call('pay'));
    assert.deepEqual(server.seen, ['tools/call s1', 'ping s1', 'initialize "forkfence-tests"', 'notifications/initialized s2', 'tools/call s2']);
    assert.equal(session.lines.length, lines + 1);
  });

  for (const [what, refusesPing] of [['answers', false], ['lacks', true]]) {
    test(`is not inferred from the 400 of a server that ${what} ping`, async (t) => {
      const { server, session } = await forgetful(t);
      const refuse = (response, id, code) => response.writeHead(400).end(JSON.stringify({ jsonrpc: '2.0', id, error: { code, message: 'no such session' } }));
      server.intercept = (response, { id, method }) => (method === 'ping' ? refusesPing && refuse(response, id, -32601) : refuse(response, id, -32602));
      assert.equal((await session.request('tools/call', { name: 'pay' })).error.code, -32602);
      assert.deepEqual(server.seen, ['tools/call s1', 'ping s1']);
    });
  }

  test('is not inferred from a 404 that answers a call', async (t) => {
    const { server, session } = await forgetful(t);
    const error = { code: -32602, message: 'no such file' };
    server.intercept = (response, { id, method }) => method === 'tools/call' && response.writeHead(404).end(JSON.stringify({ jsonrpc: '2.0', id, error }));
    assert.deepEqual((await session.request('tools/call', { name: 'pay' })).error, error);
    assert.deepEqual((await session.request('ping')).result, { content: [] });
    assert.deepEqual(server.seen, ['tools/call s1', 'ping s1', 'ping s1']);
  });

  test('has its refused calls repeated in their order', async (t) => {
    const { server, session } = await forgetful(t);
    const ids = [];
    let accept;
    server.session = null;
    server.intercept = (response, { id, method }) => {
      if (method === 'tools/call') ids.push(id);
      return method === 'notifications/initialized' && (accept = () => response.writeHead(202).end());
    };
    for (const id of ['a', 'b', 'c', 'd']) session.send(toolCall(id, 'pay'));
    await waitFor('the handshake and the refusals', () => accept && ids.length === 4);
    accept();
    await waitFor('the repeats', () => ids.length === 8);
    assert.deepEqual(ids.slice(4), ['a', 'b', 'c', 'd']);
  });

  test("does not have a reply to its own request passed to the new one", async (t) => {
    const { server, session } = await forgetful(t);
    const replies = [];
    server.intercept = (response, { id, method }) => {
      if (!method) replies.push(id);
      if (!method) return response.writeHead(202).end();
      if (!method.startsWith('ask/')) return false;
      const events = [{ id: method, method: 'roots/list' }, { id, result: {} }].map((message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`);
      return response.writeHead(200, { 'Content-Type': 'text/event-stream' }).end(events.join(''));
    };
    await session.request('ask/old');
    server.session = null;
    await session.request('ping');
    await session.request('ask/new');
    for (const id of ['ask/old', 'ask/new']) session.send({ id, result: { roots: [] } });
    await waitFor('a reply', () => replies.length);
    assert.deepEqual(replies, ['ask/new']);
    await waitFor('the notice', () => /dropped a reply of the client's/.test(session.stderr));
  });

  test('does not have its event ids shown to the new one', async (t) => {
    const resumed = [];
    let sessions = 0;
    const url = await mockUpstream(t, ({ method: verb, headers }, response, { id, method }) => {
      if (verb === 'GET') resumed.push(headers['last-event-id']);
      if (verb !== 'POST') return response.writeHead(405).end();
      if (method === 'initialize') response.setHeader('Mcp-Session-Id', `s${++sessions}`);
      else if (id !== undefined && headers['mcp-session-id'] === 's1') return response.writeHead(404).end();
      return id === undefined ? response.writeHead(202).end() : response.end(JSON.stringify({ jsonrpc: '2.0', id, result: {} }));
    });
    const proxy = await HttpFence.open(t, { server: [], flags: ['--upstream', url] });
    const headers = await proxy.initialize();
    const resume = () => proxy.ask({ method: 'GET', headers: { ...headers, 'Last-Event-ID': '7' } });
    await resume();
    assert.equal((await proxy.ask({ headers, body: { id: 1, method: 'ping' } })).status, 200);
    await resume();
    assert.deepEqual(resumed, ['7', undefined]);
  });

  test('does not get a call again that it had begun to answer', async (t) => {
    const { server, session } = await forgetful(t);
    server.intercept = (response, { method }) => {
      if (method !== 'tools/call') return false;
      server.session = null;
      return response.writeHead(200, { 'Content-Type': 'text/event-stream' }).end('id: 1\nretry: 10\ndata:\n\n');
    };
    assert.match((await session.request('tools/call', { name: 'pay' })).error.message, /HTTP 404/);
    assert.deepEqual((await session.request('ping')).result, { content: [] });
    assert.deepEqual(server.seen.filter((line) => line.startsWith('tools/call')), ['tools/call s1']);
  });

  test('does not get a call again that was cancelled meanwhile', async (t) => {
    const { server, session } = await forgetful(t);
    let accept;
    server.session = null;
    server.intercept = (response, { method }) => method === 'notifications/initialized' && (accept = () => response.writeHead(202).end());
    session.send(toolCall('late', 'pay'));
    await waitFor('the handshake', () => accept);
    session.send({ method: 'notifications/cancelled', params: { requestId: 'late' } });
    await session.audit.event('call.end', { outcome: 'cancelled' });
    accept();
    assert.deepEqual((await session.request('ping')).result, { content: [] });
    assert.deepEqual(server.seen.filter((line) => line.startsWith('tools/call')), ['tools/call s1']);
  });

  test('ends the gate if the new one would have another version', async (t) => {
    const { server, session } = await forgetful(t);
    Object.assign(server, { session: null, version: '2025-03-26' });
    assert.match((await session.request('ping')).error.message, /HTTP 404/);
    assert.equal((await session.exited).status, 1);
    await waitFor('the cause', () => /another version of the protocol/.test(session.stderr));
  });
});
