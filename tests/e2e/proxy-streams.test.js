// Streamable HTTP on the wire, in both generations.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { SUPPORTED_PROTOCOL_VERSIONS } from '@modelcontextprotocol/sdk/types.js';
import {
  HttpFence, INITIALIZE, Process, assertDenied, assertRefused, modernRequest, readJsonLines, textOf, toolCall, waitFor,
  workloadArgv,
} from './lib/index.js';

const unprobed = (t, options = {}) => HttpFence.open(t, { ...options, flags: ['--no-probe', ...(options.flags ?? [])] });
const steps = (id, list, more) => toolCall(id, 'work', { steps: list }, more);
const log = (data) => ({ send: { method: 'notifications/message', params: { level: 'info', data } } });
const gist = ({ id, method, params }) => params?.data ?? method ?? id;
const received = (proxy) => readJsonLines(proxy.scratch.path('received')).flat();

test('a legacy session gets JSON, 202, batches and clear refusals', async (t) => {
  const proxy = await unprobed(t, { policy: { tools: { forbidden: { action: 'deny' } } } });
  const headers = await proxy.initialize();
  assert.match(headers['Mcp-Session-Id'], /^[0-9a-f]{32}$/);
  const post = (body) => proxy.ask({ headers, body });

  const pretty = await post(JSON.stringify({ jsonrpc: '2.0', ...toolCall('a', 'work', { n: 1 }) }, null, 2).replaceAll('\n', '\r\n'));
  assert.deepEqual([pretty.status, pretty.reply.id, textOf(pretty.reply.result)], [200, 'a', '{"n":1}']);
  assert.equal((await post({ method: 'notifications/roots/list_changed' })).status, 202);
  assert.equal((await post(toolCall(undefined, 'forbidden'))).status, 202);

  const batch = await post(JSON.stringify([toolCall(1, 'forbidden'), toolCall(2, 'work'), { id: 3, method: 'ping' }]));
  assert.deepEqual(batch.messages.map(gist).sort(), [1, 2, 3]);
  assertDenied(batch.messages.find(({ id }) => id === 1).result);

  for (const [body, cause] of [
    ['{"id":4,"method":"tools/call","params":{"name":"work","name":"forbidden"}}', /a key is repeated/],
    ['{"id":4,"method":"ping"}\n{"id":5,"method":"tools/call","params":{"name":"forbidden"}}', /at byte/],
    ['{"id":4,"method":"pi\nng"}', /at byte/],
    ['', /at byte 0/],
    [INITIALIZE, /initialized already/],
  ]) {
    const answer = await post(body);
    assert.equal(answer.status, 400);
    assert.match(answer.reply.error.message, cause);
  }
  for (const [request, status, cause] of [
    [{ body: toolCall(6, 'work') }, 400, /Mcp-Session-Id is missing/],
    [{ method: 'GET' }, 405, /deprecated HTTP\+SSE/],
    [{ method: 'GET', path: '/sse' }, 404, /deprecated HTTP\+SSE/],
    [{ method: 'PUT', headers }, 405, /GET, POST and DELETE/],
    [{ method: 'GET', headers: { ...headers, Accept: 'text/html' } }, 406, /text\/event-stream/],
    [{ headers: { ...headers, 'Content-Type': 'text/plain' }, body: toolCall(7, 'work') }, 415, /application\/json/],
    [{ headers: { ...headers, 'Mcp-Session-Id': ['a', 'b'] }, body: toolCall(8, 'work') }, 400, /given twice/],
  ]) {
    const answer = await proxy.ask(request);
    assert.equal(answer.status, status);
    assert.match(answer.reply.error.message, cause);
  }
  assert.deepEqual(proxy.receivedCalls().map(({ name }) => name), ['work', 'work']);
});

test('messages leave as they come, each on its stream, and news waits for a GET', async (t) => {
  const proxy = await unprobed(t);
  const headers = await proxy.initialize();
  const news = (method) => ({ send: { method } });
  await proxy.ask({ headers, body: steps(1, [{ reply: true }, news('early'), { print: 'a log line\n' }]) });
  await waitFor('the log line', () => proxy.stderr.includes('a log line'));
  const get = await proxy.start({ method: 'GET', headers }).answer;

  const go = proxy.scratch.path('go');
  const first = await proxy.start({ headers, body: steps(2, [log('one'), news('late'), { until: go }], { _meta: { progressToken: 'p' } }) }).answer;
  await waitFor('a log and news', () => first.messages.length && get.messages.length === 2);
  const twin = await proxy.ask({ headers, body: { id: 2, method: 'ping' } });
  assert.match(twin.reply.error.message, /in flight/);
  const progress = { send: { method: 'notifications/progress', params: { progressToken: 'p', progress: 1 } } };
  const second = await proxy.ask({ headers, body: steps(3, [progress]) });
  proxy.scratch.write('go');
  await first.ended;
  assert.deepEqual([first, second, get].map(({ messages }) => messages.map(gist)),
    [['one', 'notifications/progress', 2], [3], ['early', 'late']]);
});

test('a legacy call outlives its connection, and its reply is resumed; a cancellation ends its stream', async (t) => {
  const proxy = await unprobed(t);
  const headers = await proxy.initialize();
  const broken = await proxy.start({ headers, body: steps(1, [{ until: proxy.scratch.path('go') }]) }).answer;
  const { id } = await waitFor('an event to resume from', () => broken.events[0]);
  broken.drop();
  await broken.ended;
  await proxy.ask({ headers, body: { id: 2, method: 'ping' } });
  proxy.scratch.write('go');
  await proxy.audit.event('call.end', { outcome: 'ok' });
  const resume = () => proxy.ask({ method: 'GET', headers: { ...headers, 'Last-Event-ID': id } });
  assert.deepEqual((await resume()).messages.map(gist), [1]);
  assert.equal((await resume()).status, 204);

  const hung = await proxy.start({ headers, body: steps(3, [log('begun'), { hang: true }]) }).answer;
  await proxy.ask({ headers, body: { method: 'notifications/cancelled', params: { requestId: 3 } } });
  assert.deepEqual((await hung.ended).messages.map(gist), ['begun']);
  await proxy.audit.event('call.end', { outcome: 'cancelled' });
});

test('a client that does not read holds the server back, and then loses nothing', async (t) => {
  const proxy = await unprobed(t);
  const [headers, other] = await Promise.all([proxy.initialize(), proxy.initialize()]);
  const flood = { count: 600, size: 65536, progress: proxy.scratch.path('sent') };
  const answer = await proxy.start({ headers, body: steps(1, [{ flood }]) }).answer;
  answer.response.pause();

  let [last, still] = [0, 0];
  await waitFor('the server to stand still while another session works', async () => {
    await proxy.ask({ headers: other, body: { id: 1, method: 'ping' } });
    const sent = Number(proxy.scratch.read('sent'));
    [last, still] = [sent, sent && sent === last ? still + 1 : 0];
    return still === 30;
  });
  assert.ok(last < flood.count, 'the proxy took all that the server wrote');
  answer.response.resume();
  const { messages } = await answer.ended;
  assert.equal(messages.pop().id, 1);
  assert.deepEqual(messages.map(({ params }) => parseInt(params.data)), Array.from({ length: flood.count }, (_, i) => i + 1));
});

test('modern clients may use one id at once, and a disconnect cancels only its own call', async (t) => {
  const proxy = await HttpFence.open(t);
  const { scratch } = proxy;
  const start = (name) => proxy.start(modernRequest(
    steps('same', [{ run: workloadArgv('idle', scratch, { ready: name, until: 'go' }) }], { _meta: { progressToken: name } })));
  const [left, stayed] = [start('left'), start('stayed')];
  const [doomed, spared] = await Promise.all(['left', 'stayed'].map((name) => Process.announced(scratch, name)));

  const alias = received(proxy).find((message) => JSON.stringify(message).includes('stayed')).params._meta.progressToken;
  const progress = { send: { method: 'notifications/progress', params: { progressToken: alias, progress: 1 } } };
  assert.deepEqual((await proxy.ask(modernRequest(steps('same', [progress])))).messages.map(gist), ['same']);

  left.answer.catch(() => {});
  left.destroy();
  await doomed.gone();
  assert.ok(spared.alive);
  scratch.write('go');
  const { messages } = await (await stayed.answer).ended;
  assert.deepEqual([messages[0].params.progressToken, messages[1].id], ['stayed', 'same']);
  assert.match(textOf(messages[1].result), /status=0/);
  assert.equal(received(proxy).filter(({ method }) => method === 'notifications/cancelled').length, 1);
  assert.equal(proxy.audit.events('session.start').length, 1);
});

test('the headers of a modern request must agree with its body', async (t) => {
  const proxy = await unprobed(t);
  const ask = (name, headers) => proxy.ask(modernRequest(toolCall(1, name), headers));
  const encoded = (name) => `=?base64?${Buffer.from(name).toString('base64')}?=`;
  for (const headers of [
    { 'Mcp-Name': 'other' }, { 'Mcp-Name': encoded('other') }, { 'Mcp-Name': '=?base64?d29y*w==?=' }, { 'Mcp-Name': [] },
    { 'Mcp-Method': 'ping' }, { 'Mcp-Method': [] }, { 'MCP-Protocol-Version': '2025-11-25' }, { 'MCP-Protocol-Version': [] },
  ]) {
    const { status, reply } = await ask('work', headers);
    assert.deepEqual([status, reply.id, reply.error.code], [400, 1, -32020]);
    assert.ok(reply.error.message.includes(Object.keys(headers)[0]), reply.error.message);
  }
  assert.equal((await ask('wörk😀', { 'Mcp-Name': encoded('wörk😀') })).status, 200);
  assert.equal((await proxy.ask(modernRequest({ id: 1, method: 'no/such' }))).status, 404);
  assert.deepEqual(proxy.receivedCalls().map(({ name }) => name), ['wörk😀']);
});

test('an unknown version of the protocol gets 400 and the known ones, unless the session agreed on it', async (t) => {
  const proxy = await unprobed(t);
  const session = await proxy.initialize();
  const under = (version, headers = session) => ({ ...headers, 'MCP-Protocol-Version': version });
  const ping = { id: 1, method: 'ping' };
  const future = modernRequest(toolCall(1, 'work'), under('2099-01-01', {}));
  future.body.params._meta['io.modelcontextprotocol/protocolVersion'] = '2099-01-01';
  for (const request of [
    { headers: under('1900-01-01'), body: toolCall(1, 'work') },
    { headers: under('2025-11-26'), body: { method: 'notifications/initialized' } },
    { headers: under('not-a-"version"'), method: 'GET' },
    { headers: under('2099-01-01'), method: 'DELETE' },
    future,
  ]) {
    const { status, reply: { id, error } } = await proxy.ask(request);
    assert.deepEqual([status, id, error.code], [400, request.body?.id ?? null, -32022]);
    assert.equal(error.data.requested, request.headers['MCP-Protocol-Version']);
    assert.deepEqual(error.data.supported, ['2026-07-28', ...SUPPORTED_PROTOCOL_VERSIONS]);
  }
  assertRefused(await proxy.ask({ headers: under('not-a-version'), body: ping }), 400, /MCP-Protocol-Version/);
  assert.deepEqual(proxy.receivedCalls(), []);
  for (const version of [...SUPPORTED_PROTOCOL_VERSIONS, []]) assert.equal((await proxy.ask({ headers: under(version), body: ping })).status, 200);

  const opened = await proxy.ask({ headers: under('2025-12-01', {}), body: { ...INITIALIZE, params: { protocolVersion: '2025-12-01' } } });
  const agreed = under('2025-12-01', { 'Mcp-Session-Id': opened.headers['mcp-session-id'] });
  assert.equal((await proxy.ask({ headers: agreed, body: ping })).status, 200);
  assert.equal((await proxy.ask({ headers: under('2025-12-01'), body: ping })).status, 400);
});

test('a server that exits, or cannot start, gives an error that says so', async (t) => {
  const proxy = await unprobed(t);
  const headers = await proxy.initialize();
  const { reply } = await proxy.ask({ headers, body: steps(1, [{ exit: 3 }]) });
  assert.deepEqual([reply.id, reply.error.message], [1, 'forkfence: the server exited with status 3']);
  assert.equal((await proxy.ask({ headers, body: { id: 2, method: 'ping' } })).status, 404);
  await proxy.initialize();

  const broken = await unprobed(t, { server: ['/no/such/server'] });
  const answer = await broken.ask({ body: INITIALIZE });
  assert.deepEqual([answer.status, answer.headers['mcp-session-id']], [502, undefined]);
  assert.match(answer.reply.error.message, /status 127/);
  await waitFor('the cause on stderr', () => broken.stderr.includes('cannot run /no/such/server'));
});
