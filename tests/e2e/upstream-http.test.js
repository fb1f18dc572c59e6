// How forkfence reaches an upstream: connections, redirects, forward proxies, and credentials that change.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { describe, test } from 'node:test';
import {
  HttpFence, RawSession, Scratch, Session, assertUntouched, mockUpstream, startUpstream, textOf, vacantPort, viaBridge, waitFor,
} from './lib/index.js';

const LONG = 'x'.repeat(2 ** 20);
const succeed = (response, id, headers) => response.writeHead(200, headers).end(JSON.stringify({ jsonrpc: '2.0', id, result: {} }));
const errorOf = async (session, method = 'ping', params) => (await session.request(method, params)).error.message;
const assertAnswered = async (session, params) => assert.deepEqual((await session.request('ping', params)).result, {});

describe('a call is sent once', { concurrency: 3 }, () => {
  const endings = {
    closes: (socket) => socket.end(),
    resets: (socket) => socket.resetAndDestroy(),
  };
  for (const [ending, end] of Object.entries(endings)) {
    for (const [size, text] of [['short', ''], ['long', LONG]]) {
      test(`when the server reads a ${size} one on a connection that was used before, and ${ending} that`, async (t) => {
        const seen = [];
        const waiting = [];
        const url = await mockUpstream(t, ({ socket }, response, { id, method }) => {
          seen.push({ method, socket });
          if (method === 'tools/call') return end(socket);
          if (method === 'ping') return succeed(response, id);
          return waiting.push(() => succeed(response, id)) === 2 && waiting.forEach((answer) => answer());
        });
        const session = RawSession.open(t, viaBridge(url));
        // Two idle connections, so that a repeat would not need a new one.
        await Promise.all([session.request('pair'), session.request('pair')]);
        assert.match(await errorOf(session, 'tools/call', { name: 'pay', arguments: { text } }), /lost the upstream/);
        await assertAnswered(session);
        assert.deepEqual(seen.map(({ method }) => method), ['pair', 'pair', 'tools/call', 'ping']);
        assert.ok([seen[0].socket, seen[1].socket].includes(seen[2].socket), 'the connection had been used');
        await session.audit.event('call.end', { outcome: 'error' });
      });
    }
  }

  test('when the server answers 417, or asks for a kind of authentication that libcurl knows', async (t) => {
    const seen = [];
    const url = await mockUpstream(t, ({ headers }, response, { method }) => {
      seen.push([method, headers.expect, headers.authorization]);
      response.writeHead(Number(method), { 'WWW-Authenticate': ['Basic realm="r"', 'Negotiate', 'NTLM'] }).end();
    });
    const session = RawSession.open(t, viaBridge(url));
    for (const status of ['417', '401']) assert.match(await errorOf(session, status, { text: LONG + LONG }), new RegExp(`HTTP ${status}`));
    assert.deepEqual(seen, [['417', undefined, undefined], ['401', undefined, undefined]]);
  });
});

describe('connections', { concurrency: 3 }, () => {
  test('one is used again, and is closed before the time that the server names', async (t) => {
    const sockets = [];
    let closedByGate = false;
    const url = await mockUpstream(t, ({ socket }, response, { id, params }) => {
      sockets.push(socket.on('end', () => (closedByGate = true)));
      succeed(response, id, { Connection: 'keep-alive', 'Keep-Alive': `timeout=${params.seconds}` });
    });
    const session = RawSession.open(t, viaBridge(url));
    for (const seconds of [60, 60, 2]) await assertAnswered(session, { seconds });
    assert.equal(new Set(sockets).size, 1);
    await waitFor('the gate to close it', () => closedByGate);
  });

  test('one that the server has closed costs no call', async (t) => {
    let last;
    const url = await mockUpstream(t, ({ socket }, response, { id }) => succeed(response, id, void (last = socket)));
    const session = RawSession.open(t, viaBridge(url));
    for (let round = 0; round < 5; round++) {
      await assertAnswered(session);
      last.destroy();
    }
  });

  const hasIPv6 = Object.values(networkInterfaces()).flat().some(({ address }) => address === '::1');
  test('a server on IPv6 is reached by its address, and by a name that has IPv4 too', { skip: !hasIPv6 }, async (t) => {
    const { port } = await startUpstream(t, ['--host', '::1']);
    for (const host of ['[::1]', 'localhost'])
      assertUntouched(await (await Session.open(t, viaBridge(`http://${host}:${port}/mcp`))).call('echo'));
  });
});

describe('a redirect', { concurrency: 3 }, () => {
  test('within the origin is followed, with the body and the headers', async (t) => {
    const upstream = await startUpstream(t);
    const flags = ['--upstream-headers', new Scratch().write('headers', 'X-Api-Key: key\n')];
    const session = await Session.open(t, viaBridge(upstream.url('/moved/moved/mcp'), { flags }));
    for (const text of ['short', LONG]) assert.deepEqual(JSON.parse(textOf(await session.call('echo', { text }))), { text });
    assert.ok(upstream.seen().every(({ headers }) => !headers || headers['x-api-key'] === 'key'));

    const proxy = await HttpFence.open(t, { server: [], flags: ['--upstream', upstream.url('/moved/mcp')] });
    assertUntouched(await (await proxy.connect('legacy')).callTool({ name: 'echo', arguments: {} }));
  });

  test('of any other kind is named with its cause', async (t) => {
    let [strayed, asked] = [0, 0];
    const other = await mockUpstream(t, (_, response) => response.end(void strayed++));
    const url = await mockUpstream(t, (request, response, { id, params: { status, to } }) => {
      asked++;
      return request.url === '/mcp/' ? succeed(response, id) : response.writeHead(status, { Location: to }).end();
    });
    const session = RawSession.open(t, viaBridge(url));
    for (const [status, to] of [[307, '/mcp/'], [308, `${url}/`], [307, 'mcp/']]) await assertAnswered(session, { status, to });
    for (const [status, to, cause, requests] of [
      ...[301, 302, 303].map((code) => [code, '/mcp/', /follows only a 307 or 308; it points to \/mcp\/$/, 1]),
      [307, other, /only within the same origin; it points to http:/, 1],
      [308, url.replace('http:', 'https:'), /only within the same origin/, 1],
      [307, url.replace('//', '//me:password@'), /only within the same origin/, 1],
      [307, other.replace('http:', ''), /only within the same origin/, 1],
      [307, '/mcp', /no more than 5 redirects/, 6],
    ]) {
      asked = 0;
      assert.match(await errorOf(session, 'ping', { status, to }), cause);
      assert.equal(asked, requests);
    }
    assert.equal(strayed, 0);
  });
});

describe('http_proxy', { concurrency: 3 }, () => {
  async function forwardProxy(t) {
    const asked = [];
    const url = await mockUpstream(t, (request, response, { id }) => succeed(response, id, void asked.push(request.url)));
    return { asked, env: { http_proxy: new URL(url).origin, no_proxy: '', NO_PROXY: '' } };
  }

  test('carries the requests, and forkfence says so if they are for loopback', async (t) => {
    const { asked, env } = await forwardProxy(t);
    const url = `http://127.0.0.1:${await vacantPort()}/mcp`;
    const session = RawSession.open(t, viaBridge(url, { env }));
    await assertAnswered(session);
    assert.deepEqual(asked, [url]);
    await waitFor('the notice', () => /add 127.0.0.1 to no_proxy/.test(session.stderr));
  });

  test('gives way to no_proxy', async (t) => {
    const { asked, env } = await forwardProxy(t);
    const session = await Session.open(t, viaBridge((await startUpstream(t)).url('/mcp'), { env: { ...env, no_proxy: '127.0.0.1' } }));
    assertUntouched(await session.call('echo'));
    assert.deepEqual(asked, []);
  });

  test('is not used for a server that forkfence fences', async (t) => {
    const { asked, env } = await forwardProxy(t);
    const { port, process: { pid } } = await startUpstream(t);
    const proxy = await HttpFence.open(t, { server: [], env, flags: ['--upstream', `http://localhost:${port}/mcp`, '--pid', String(pid)] });
    assertUntouched(await (await proxy.connect('legacy')).callTool({ name: 'echo', arguments: {} }));
    assert.deepEqual(asked, []);
  });

  test('is named when it is down, without its password', async (t) => {
    const env = { http_proxy: `http://me:secret@127.0.0.1:${await vacantPort()}`, no_proxy: '', NO_PROXY: '' };
    const session = RawSession.open(t, viaBridge(await mockUpstream(t, () => {}), { env }));
    assert.match(await errorOf(session), /through the proxy that the environment names: Connection refused$/);
    assert.doesNotMatch(session.lines.join() + session.stderr, /secret/);
  });
});

test('after a 401, a request is repeated once if --upstream-headers has changed', async (t) => {
  const path = new Scratch().write('headers', 'Authorization: one\n');
  const use = (token) => writeFileSync(path, `Authorization: ${token}\n`);
  const seen = [];
  let accepts = (token) => token === 'one';
  const url = await mockUpstream(t, ({ headers: { authorization } }, response, { id }) => {
    seen.push(authorization);
    return accepts(authorization) ? succeed(response, id) : response.writeHead(401).end();
  });
  const session = RawSession.open(t, viaBridge(url, { flags: ['--upstream-headers', path] }));
  await assertAnswered(session);

  accepts = (token) => token === 'two';
  assert.match(await errorOf(session), /HTTP 401/);
  use('two');
  await assertAnswered(session, { text: LONG });
  await assertAnswered(session);
  assert.deepEqual(seen.splice(0), ['one', 'one', 'one', 'two', 'two']);

  accepts = (token) => use(`${token}+`);
  assert.match(await errorOf(session), /HTTP 401/);
  assert.deepEqual(seen.splice(0), ['two', 'two+']);

  accepts = () => false;
  writeFileSync(path, 'Bearer secret\n');
  assert.match(await errorOf(session), /HTTP 401/);
  assert.deepEqual(seen, ['two++']);
  await waitFor('the notice', () => /headers:1: it is not of the form.*stay in use/.test(session.stderr));
  assert.doesNotMatch(session.stderr, /secret/);
});
