// What a client can make the proxy hold.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { connect } from 'node:net';
import { test } from 'node:test';
import { HttpFence, INITIALIZE, assertRefused, modernRequest, toolCall, waitFor } from './lib/index.js';

const unprobed = (t, flags, options) => HttpFence.open(t, { ...options, flags: ['--no-probe', ...flags] });
const steps = (id, list) => toolCall(id, 'work', { steps: list });
const LOG = { send: { method: 'notifications/message', params: {} } };
const POST = 'POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n';
const health = (proxy, path) => proxy.ask({ method: 'GET', path });

/** A connection that has sent `bytes`. Its `text` is what it has received. */
function send(t, proxy, bytes) {
  const socket = connect(proxy.url.port, proxy.url.hostname);
  socket.text = '';
  socket.on('data', (data) => (socket.text += data)).on('error', () => {}).write(bytes);
  socket.whole = new Promise((resolve) => socket.on('close', () => resolve(socket.text)));
  t.after(() => socket.destroy());
  return socket;
}

test('a request that is too large, too slow or malformed is told so', async (t) => {
  const proxy = await unprobed(t, ['--max-body', '1KiB', '--request-timeout', '500ms']);
  const dripping = send(t, proxy, `${POST}X: `);
  const drip = setInterval(() => dripping.write('x'), 50);
  t.after(() => clearInterval(drip));
  await Promise.all([
    [dripping, /^HTTP\/1.1 408 .*within 500ms \(--request-timeout\)/s],
    [send(t, proxy, `${POST}Content-Length: 10\r\n\r\n{`), /^HTTP\/1.1 408 /],
    [send(t, proxy, ''), /^$/],
    [send(t, proxy, `${POST}X: ${'x'.repeat(33_000)}\r\n\r\n`), /^HTTP\/1.1 431 .*longer than 32 KiB/s],
    [send(t, proxy, `${POST}Content-Length: 1025\r\nExpect: 100-continue\r\n\r\n`), /^HTTP\/1.1 413 .*1KiB \(--max-body\)/s],
    [send(t, proxy, `${POST}Transfer-Encoding: chunked\r\n\r\n${`200\r\n${' '.repeat(512)}\r\n`.repeat(3)}`), /^HTTP\/1.1 413 /],
    [send(t, proxy, `${POST}Transfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\n{}`), /^HTTP\/1.1 400 .*not valid HTTP/s],
    [send(t, proxy, `${POST}Content-Length : 2\r\n\r\n{}`), /^HTTP\/1.1 400 .*not valid HTTP/s],
    [send(t, proxy, 'hello\r\n\r\n'), /^HTTP\/1.1 400 .*not valid HTTP/s],
  ].map(async ([socket, expected]) => assert.match(await socket.whole, expected)));
  const body = JSON.stringify(INITIALIZE).padEnd(1024);
  assert.equal((await proxy.ask({ body })).status, 200);
});

test('requests on one connection are answered in order, and an unread body is never taken for one', async (t) => {
  const proxy = await unprobed(t, []);
  const body = JSON.stringify(INITIALIZE);
  const get = (path, more = '') => `GET ${path} HTTP/1.1\r\nHost: localhost\r\nEmpty:\r\n${more}\r\n`;
  const statuses = async (bytes) => [...(await send(t, proxy, bytes).whole).matchAll(/HTTP\/1.1 (\d+) /g)].map(([, code]) => Number(code));
  const chunked = `${POST}Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n${body.length.toString(16)}\r\n${body}\r\n0\r\n\r\n`;
  assert.deepEqual(await statuses(get('/healthz') + chunked + get('/mcp') + get('/none', 'Connection: close\r\n')), [200, 100, 200, 405, 404]);
  assert.deepEqual(await statuses(get('/none', `Content-Length: ${get('/healthz').length}\r\n`) + get('/healthz')), [404]);
  assert.deepEqual(await statuses('GET /healthz HTTP/1.0\r\n\r\n'), [200]);
});

test('past the bounds on connections and sessions the answer is 503, until there is room', async (t) => {
  const proxy = await unprobed(t, ['--max-connections', '4', '--max-sessions', '2']);
  const [first, second] = [await proxy.initialize(), await proxy.initialize()];
  for (const headers of [first, second]) (await proxy.start({ headers, body: steps('busy', [LOG, { hang: true }]) }).answer).drop();
  assertRefused(await proxy.ask({ body: INITIALIZE }), 503, /2 sessions are open \(--max-sessions\)/);
  assertRefused(await proxy.ask(modernRequest({ id: 1, method: 'ping' })), 503, /--max-sessions/);
  await proxy.ask({ method: 'DELETE', headers: second });
  await proxy.initialize();

  const streams = [];
  for (let id = 0; id < 4; id++) streams.push(await proxy.start({ headers: first, body: steps(id, [LOG, { hang: true }]) }).answer);
  const ping = () => proxy.ask({ headers: first, body: { id: 9, method: 'ping' } });
  assertRefused(await ping(), 503, /4 connections are open \(--max-connections\)/);
  assert.equal((await health(proxy, '/healthz')).status, 200);
  streams.forEach((stream) => stream.drop());
  await waitFor('room for a connection', async () => (await ping()).status === 200);
});

test('connections that never finish a head give way to one that does', async (t) => {
  const proxy = await unprobed(t, ['--max-connections', '2']);
  const squatters = [send(t, proxy, POST), send(t, proxy, POST)];
  await waitFor('a place', async () => (await proxy.ask({ method: 'GET' })).status === 405);
  await Promise.any(squatters.map(({ whole }) => whole));
});

for (const [what, half] of [['a head', POST], ['a body', `${POST}Content-Length: 10\r\n\r\n{`]]) {
  test(`a health check does not wait its turn behind a crowd that has sent half of ${what}`, async (t) => {
    const proxy = await unprobed(t, ['--max-connections', '8', '--request-timeout', '10m']);
    const crowd = Array.from({ length: 800 }, () => send(t, proxy, half));
    await waitFor('the crowd to connect', () => crowd.every(({ connecting }) => !connecting));
    // If each 64 connections over the limit had their 2 s before the next were accepted, this would need 25 s.
    let status;
    health(proxy, '/healthz').then((answer) => (status = answer.status));
    assert.equal(await waitFor('the health check', () => status), 200);
  });
}

test('connections with half a head give way when the proxy is out of descriptors', async (t) => {
  const proxy = await unprobed(t, ['--request-timeout', '10m']);
  execFileSync('prlimit', ['--pid', `${proxy.gate.pid}`, '--nofile=64:']);
  for (let i = 0; i < 80; i++) send(t, proxy, POST);
  await waitFor('the descriptors to run out', () => proxy.gate.descriptors().length === 64);
  assert.equal((await health(proxy, '/healthz')).status, 200);
});

test('bodies that wait take bounded room together, and a reply that is too long becomes an error', async (t) => {
  const proxy = await unprobed(t, []);
  const size = 16 * 2 ** 20;
  const senders = Array.from({ length: 5 }, () => send(t, proxy, `${POST}Content-Length: ${size}\r\n\r\n${' '.repeat(size - 1)}`));
  assert.match(await Promise.any(senders.map(({ whole }) => whole)), /^HTTP\/1.1 503 .*too many large requests/s);
  senders.forEach((socket) => socket.destroy());

  const headers = await proxy.initialize();
  const { reply } = await proxy.ask({ headers, body: steps(1, [{ run: ['head', '-c', '12M', '/dev/zero'] }]) });
  assert.match(reply.error.message, /longer than 64 MiB/);
  assert.equal((await proxy.ask({ headers, body: { id: 2, method: 'ping' } })).status, 200);
});

test('a client that reads nothing is disconnected, and its session goes on', async (t) => {
  const proxy = await unprobed(t, ['--request-timeout', '300ms']);
  const headers = await proxy.initialize();
  const flood = { count: 400, size: 65536, progress: proxy.scratch.path('sent') };
  const answer = await proxy.start({ headers, body: steps(1, [{ flood }]) }).answer;
  answer.response.pause();
  await proxy.audit.event('call.end', { outcome: 'ok' });
  answer.drop();
  assert.equal((await proxy.ask({ headers, body: { id: 2, method: 'ping' } })).status, 200);
});
