// What a client can make the proxy hold, and how the proxy ends.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { test } from 'node:test';
import {
  Daemon, HttpFence, INITIALIZE, Process, Redis, Scratch, assertDenied, assertUntouched, modernRequest, toolCall, waitFor,
  workloadArgv,
} from './lib/index.js';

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

function assertRefused({ status, reply }, expected, cause) {
  assert.equal(status, expected);
  assert.match(reply.error.message, cause);
}

/** Starts a process that outlives its call. */
async function leaveProcess(proxy, headers, name) {
  await proxy.ask({ headers, body: steps(name, [{ start: workloadArgv('idle', proxy.scratch, { ready: name, until: 'never' }) }]) });
  return Process.announced(proxy.scratch, name);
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

test('an idle session ends with its processes and descriptors, and one with a stream stays', async (t) => {
  const proxy = await HttpFence.open(t, { flags: ['--idle-timeout', '1s'] });
  const descriptors = () => readdirSync(`/proc/${proxy.gate.pid}/fd`).length;
  const atRest = descriptors();
  const watched = await proxy.initialize();
  const stream = await proxy.start({ method: 'GET', headers: watched }).answer;
  const kept = await leaveProcess(proxy, watched, 'kept');
  const idle = await proxy.initialize();
  await (await leaveProcess(proxy, idle, 'idle')).gone();
  assertRefused(await proxy.ask({ headers: idle, body: { id: 1, method: 'ping' } }), 404, /has ended/);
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
    const proxy = await unprobed(t, ['--drain-timeout', patience]);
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
  family.find(({ pid }) => readFileSync(`/proc/${pid}/comm`, 'utf8') === 'forkfenced\n').kill();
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

test('two proxies on one Redis admit exactly 10 of 100 racing calls', async (t) => {
  const redis = await Redis.open(t, ['--requirepass', 'a secret']);
  const policy = { tools: { work: { limits: [{ counter: 'n', window: 'hour', max: 10, scope: 'global' }] } } };
  const scratch = new Scratch();
  const flags = ['--counters', redis.url, '--counters-password', scratch.write('password', 'a secret\n')];
  const proxies = await Promise.all([0, 1].map(() => HttpFence.open(t, { policy, flags })));
  const clients = await Promise.all([...proxies, ...proxies].map((proxy) => proxy.connect('legacy')));
  const results = await Promise.all(Array.from({ length: 100 }, (_, i) => clients[i % 4].callTool({ name: 'work' })));
  const denied = results.filter(({ isError }) => isError);
  assert.equal(denied.length, 90);
  denied.forEach((result) => assertDenied(result, /rate limit/));
  assert.equal(proxies.flatMap((proxy) => proxy.receivedCalls()).length, 10);
});
