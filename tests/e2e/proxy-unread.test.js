// Replies that no client reads take bounded memory in the proxy.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HttpFence, mockUpstream, textOf, toolCall, waitFor } from './lib/index.js';

const MIB = 2 ** 20;
const [COUNT, SIZE] = [32, 10 * MIB];
const TEXT = 'x'.repeat(SIZE);
const IDS = Array.from({ length: COUNT }, (_, i) => i + 1);

/** A stdio server that answers each call with SIZE bytes, once the file in its argument `after` exists. */
const SERVER = [process.execPath, '-e', `
  const { existsSync } = require('node:fs');
  const send = (id, result) => process.stdout.write(JSON.stringify({ jsonrpc: '2.0', id, result }) + '\\n');
  require('node:readline').createInterface({ input: process.stdin }).on('close', () => process.exit()).on('line', async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method !== 'tools/call') return id === undefined || send(id, {});
    while (params.arguments.after && !existsSync(params.arguments.after)) await new Promise((resolve) => setTimeout(resolve, 10));
    send(id, { content: [{ type: 'text', text: 'x'.repeat(${SIZE}) }] });
  });`];

const openStdio = (t) => HttpFence.open(t, { server: SERVER, flags: ['--no-probe', '--request-timeout', '10m', '--drain-timeout', '0s'] });

async function openUpstream(t, type) {
  const long = Buffer.from(TEXT);
  const [before, after] = type === 'application/json' ? ['', ''] : ['data: ', '\n\n'];
  const url = await mockUpstream(t, (request, response, { id, method }) => {
    if (id === undefined) return response.writeHead(202).end();
    response.writeHead(200, { 'Content-Type': type, 'Mcp-Session-Id': 'one' });
    response.write(`${before}{"jsonrpc":"2.0","id":${id},"result":{"content":[{"type":"text","text":"`);
    if (method === 'tools/call') response.write(long);
    response.end(`"}]}}${after}`);
  });
  return HttpFence.open(t, { server: [], flags: ['--upstream', url, '--request-timeout', '10m', '--drain-timeout', '0s'] });
}

const BACK_ENDS = {
  'a stdio server': openStdio,
  'an upstream that answers with JSON': (t) => openUpstream(t, 'application/json'),
  'an upstream that answers with streams': (t) => openUpstream(t, 'text/event-stream'),
};

function assertPeakBelow(proxy, bytes) {
  const peak = proxy.gate.status('VmHWM') * 1024;
  assert.ok(peak < bytes, `the proxy took ${Math.round(peak / MIB)} MiB`);
}

const answered = (proxy) => waitFor('every call to be answered', () => proxy.audit.events('call.end', { outcome: 'ok' }).length === COUNT, 90_000);

for (const [name, open] of Object.entries(BACK_ENDS)) {
  test(`clients that stop reading the replies of ${name} are disconnected, and one that reads loses nothing`, async (t) => {
    const proxy = await open(t);
    const headers = await proxy.initialize();
    const accept = name === 'a stdio server' ? { Accept: 'application/json' } : {};
    const requests = IDS.map((id) => proxy.start({ headers: { ...headers, ...accept }, body: toolCall(id, 'work') }));
    for (const request of requests) request.answer.then(({ response }) => response.pause(), () => {});
    t.after(() => requests.forEach((request) => request.destroy()));
    await answered(proxy);
    assert.equal(textOf((await proxy.ask({ headers, body: toolCall(0, 'work') })).reply.result).length, SIZE);
    assert.match(proxy.stderr, /disconnected a client that stopped reading .* 64 MiB of responses were unread/);
    assertPeakBelow(proxy, 200 * MIB);
  });
}

test('replies that wait to be resumed are dropped oldest first, and a client that asks for one is told', async (t) => {
  const proxy = await openStdio(t);
  const sessions = [await proxy.initialize(), await proxy.initialize()];
  const calls = await Promise.all(IDS.map(async (id) => {
    const headers = sessions[id % 2];
    const answer = await proxy.start({ headers, body: toolCall(id, 'work', { after: proxy.scratch.path(`go${id}`) }) }).answer;
    const event = await waitFor('an event to resume from', () => answer.events[0]);
    answer.drop();
    await answer.ended;
    return { method: 'GET', headers: { ...headers, 'Last-Event-ID': event.id } };
  }));
  await proxy.ask({ method: 'GET', path: '/healthz' });
  for (const id of IDS) {
    proxy.scratch.write(`go${id}`);
    await waitFor('its reply', () => proxy.audit.events('call.end').length === id);
  }
  assertPeakBelow(proxy, 128 * MIB);

  const [first, last] = [(await proxy.ask(calls[0])).reply, (await proxy.ask(calls.at(-1))).reply];
  assert.deepEqual([first.id, last.id, textOf(last.result).length], [1, COUNT, SIZE]);
  assert.match(first.error.message, /dropped the reply for lack of room/);
});
