// `forkfence run --upstream`: a stdio client and a remote server.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { once } from 'node:events';
import http from 'node:http';
import { connect } from 'node:net';
import { describe, test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import {
  Fence, NOBODY, RawSession, Scratch, Session, assertDenied, assertUntouched, forkfence, mockUpstream, modernRequest,
  startUpstream, textOf, toolCall, vacantPort, viaBridge, waitFor,
} from './lib/index.js';

const policy = { hide: ['hidden'], tools: { start: { action: 'deny' } } };
const errorOf = async (session, method = 'ping') => (await session.request(method)).error.message;
const stream = (response) => response.writeHead(200, { 'Content-Type': 'text/event-stream' });

function certificate(name) {
  const scratch = new Scratch();
  const [cert, key] = [scratch.path('cert'), scratch.path('key')];
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '1',
    '-subj', '/CN=test', '-addext', `subjectAltName=${name}`, '-out', cert, '-keyout', key], { stdio: 'ignore' });
  chmodSync(cert, 0o644);
  return { cert, flags: ['--cert', cert, '--key', key] };
}

describe('run --upstream', { concurrency: 3 }, () => {
  for (const [path, mode] of [['/mcp', 'legacy'], ['/json', 'auto'], ['/stateless', 'legacy'], ['/modern', 'auto']]) {
    test(`a client with no privilege reaches ${path} under the policy`, async (t) => {
      const upstream = await startUpstream(t);
      const fence = new Fence(viaBridge(upstream.url(path), { policy, uid: NOBODY }));
      const [command, ...args] = fence.argv;
      const client = new Client({ name: 'forkfence-tests', version: '1' }, { versionNegotiation: { mode } });
      t.after(() => client.close());
      await client.connect(new StdioClientTransport({ command, args, stderr: 'ignore' }));

      const names = (await client.listTools()).tools.map(({ name }) => name);
      assert.ok(names.includes('echo') && !names.includes('hidden'));
      // The modern server refuses the call unless `region` is in a header too.
      const sent = { region: 'zürich', text: 'x'.repeat(2 ** 20) };
      assert.deepEqual(JSON.parse(textOf(await client.callTool({ name: 'echo', arguments: sent }))), sent);
      assertDenied(await client.callTool({ name: 'start' }));
      await client.close();
      assert.equal(fence.audit.events('session.start')[0].name, `127.0.0.1:${upstream.port}`);
      assert.deepEqual(fence.audit.events('call.start').map(({ decision }) => decision), ['allow', 'deny']);
    });
  }

  test("it names the limits that cannot apply, brings the server's news, resumes a stream, and ends the session", async (t) => {
    const upstream = await startUpstream(t);
    const session = await Session.open(t, viaBridge(upstream.url('/mcp'), { flags: ['--limit', 'memory=1Gi'] }));
    assert.match(session.stderr, /resource limits are off.*not enforced: memory/);

    let changed = false;
    session.client.setNotificationHandler(ToolListChangedNotificationSchema, () => (changed = true));
    await waitFor('the news', async () => (await session.call('echo', { announce: true })) && changed);
    assert.equal(textOf(await session.call('run', { argv: ['echo', 'resumed'], hangUp: true })), 'resumed\n');
    assert.ok(upstream.seen().some(({ headers }) => headers?.['last-event-id']));
    await session.close();
    assert.ok(upstream.seen().some(({ method }) => method === 'DELETE'));
  });

  test('messages that are written all at once wait for the handshake, and are answered after the input has ended', async (t) => {
    const session = RawSession.open(t, viaBridge((await startUpstream(t)).url('/mcp')));
    const opened = session.initialize();
    session.send(toolCall('next', 'echo'));
    await opened;
    session.send(toolCall('last', 'echo'));
    assert.deepEqual(await session.close(), { status: 0, signal: null });
    for (const id of ['next', 'last']) assertUntouched((await session.reply(id)).result);
  });

  test('a certificate must be trusted, and be for the host', async (t) => {
    const { cert, flags } = certificate('DNS:localhost');
    const upstream = await startUpstream(t, flags);
    const open = (host, more) => RawSession.open(t, viaBridge(`https://${host}:${upstream.port}/json`, { flags: more }));
    assert.match(await errorOf(open('localhost', [])), /certificate is not accepted \(self.signed/);
    assert.match(await errorOf(open('localhost', ['--upstream-ca', certificate('DNS:localhost').cert])), /not accepted/);
    assert.match(await errorOf(open('127.0.0.1', ['--upstream-ca', cert])), /not accepted \(IP address mismatch/);

    const other = certificate('DNS:other.invalid');
    const misnamed = `https://localhost:${(await startUpstream(t, other.flags)).port}/json`;
    assert.match(await errorOf(RawSession.open(t, viaBridge(misnamed, { flags: ['--upstream-ca', other.cert] }))), /hostname mismatch/);
    assert.deepEqual(upstream.seen(), []);

    const session = open('localhost', ['--upstream-ca', cert]);
    await session.initialize();
    const sent = { text: 'x'.repeat(2 ** 21) };
    assert.deepEqual(JSON.parse(textOf(await session.call('echo', sent))), sent);
  });

  test("SSL_CERT_FILE names the system's authorities, and https_proxy gets a tunnel without the headers", async (t) => {
    const { cert, flags } = certificate('DNS:localhost');
    const upstream = await startUpstream(t, flags);
    const tunnels = [];
    const proxy = http.createServer().on('connect', ({ url, headers }, socket) => {
      tunnels.push({ url, headers });
      socket.on('error', () => {});
      if (!headers['proxy-authorization']) return socket.end('HTTP/1.1 407 Who are you\r\n\r\n');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      return socket.pipe(connect(upstream.port, '127.0.0.1').on('error', () => socket.destroy())).pipe(socket);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    t.after(() => proxy.close());
    const via = (user) => viaBridge(`https://localhost:${upstream.port}/mcp`, {
      flags: ['--upstream-headers', new Scratch().write('headers', 'X-Api-Key: secret\n')],
      env: { SSL_CERT_FILE: cert, https_proxy: `http://${user}127.0.0.1:${proxy.address().port}`, no_proxy: '', NO_PROXY: '' },
    });
    assert.match(await errorOf(RawSession.open(t, via(''))), /cannot reach .*the proxy answered with HTTP 407/);
    assertUntouched(await (await Session.open(t, via('me:password@'))).call('echo'));
    assert.deepEqual([...new Set(tunnels.map(({ url }) => url))], [`localhost:${upstream.port}`]);
    assert.doesNotMatch(JSON.stringify(tunnels), /secret/);
  });

  test('a dead upstream gives an error that names it, uses up no amount, and leaves the session open', async (t) => {
    const port = await vacantPort();
    const limited = { tools: { echo: { limits: [{ counter: 'n', window: 'day', max: 5, scope: 'session', increment_from: 'args.n' }] } } };
    const session = RawSession.open(t, viaBridge(`http://127.0.0.1:${port}/mcp`, { policy: limited }));
    const { error } = await session.request('tools/call', { name: 'echo', arguments: { n: 5 } });
    assert.equal(error.message, `forkfence: cannot reach the upstream http://127.0.0.1:${port}/mcp: Connection refused`);
    await startUpstream(t, ['--port', String(port)]);
    await session.initialize();
    assertUntouched(await session.call('echo', { n: 5 }));
  });

  test('whatever an upstream answers, the client gets one line of JSON-RPC', async (t) => {
    const cases = {
      page: [(response) => response.writeHead(500).end('<h1>\x1b[2J\n'), /HTTP 500: <h1>/],
      moved: [(response) => response.writeHead(302, { Location: '/mcp/?key=secret' }).end(), /follows only a 307 or 308; it points to \/mcp\/$/],
      nameless: [(response) => response.writeHead(400).end('{"jsonrpc":"2.0","id":null,"error":{"message":"why"}}'), /HTTP 400: .*why/],
      silent: [(response) => stream(response).end(': nothing\n\n'), /ended its stream with no reply/],
      old: [(response) => stream(response).write('event: endpoint\ndata: /messages\n\n'), /deprecated HTTP\+SSE/],
      packed: [(response) => response.writeHead(200, { 'Content-Encoding': 'gzip' }).end('x'), /compressed/],
      cut: [(response) => response.writeHead(200, { 'Content-Length': 9 }).write('{', () => response.destroy()), /lost the upstream/],
      long: [(response) => response.writeHead(200, { Long: 'x'.repeat(70_000) }).end(), /headers are too long/],
      longer: [(response) => response.writeHead(200, { Long: 'x'.repeat(200_000) }).end(), /headers are too long/],
      torn: [(response) => response.socket.end('HTTP/1.1 200 OK\r\nA: b\r\n'), /lost the upstream/],
      noise: [(response) => response.socket.end('SSH-2.0\r\n'), /not HTTP/],
    };
    const url = await mockUpstream(t, (_, response, { id, method }) => {
      if (cases[method]) return cases[method][0](response);
      response.writeContinue();
      return response.end(JSON.stringify({ jsonrpc: '2.0', id, result: {} }, null, 2));
    });
    const session = RawSession.open(t, viaBridge(`${url}?key=secret`));
    for (const [method, [, cause]] of Object.entries(cases)) assert.match(await errorOf(session, method), cause);
    assert.deepEqual((await session.request('ping')).result, {});
    assert.equal(session.lines.length, Object.keys(cases).length + 1);
    assert.doesNotMatch(session.lines.join() + session.stderr, /secret/);
  });

  test('a modern cancellation closes the connection of its request', async (t) => {
    let [asked, dropped] = [0, false];
    const url = await mockUpstream(t, (_, response) => (asked++, response.on('close', () => (dropped = true))));
    const session = RawSession.open(t, viaBridge(url));
    session.send(modernRequest(toolCall(1, 'echo')).body);
    await waitFor('the request', () => asked);
    session.send({ method: 'notifications/cancelled', params: { requestId: 1 } });
    await session.audit.event('call.end', { outcome: 'cancelled' });
    await waitFor('the connection to close', () => dropped);
    assert.deepEqual([asked, session.lines], [1, []]);
  });

  test('it exits when the upstream forgets a new session too', async (t) => {
    const url = await mockUpstream(t, (_, response, { id, method }) => (method === 'initialize'
      ? response.writeHead(200, { 'Mcp-Session-Id': 'one' }).end(JSON.stringify({ jsonrpc: '2.0', id, result: {} }))
      : response.writeHead(404).end()));
    const session = RawSession.open(t, viaBridge(url));
    await session.request('initialize', {});
    assert.match(await errorOf(session), /HTTP 404/);
    assert.equal((await session.exited).status, 1);
    await waitFor('the cause', () => /the upstream has ended the session/.test(session.stderr));
  });

  test('bad options are refused with their cause, and no secret is shown', async () => {
    const scratch = new Scratch();
    const url = ['--upstream', `https://127.0.0.1:${await vacantPort()}/`];
    for (const [args, cause] of [
      [['--upstream', 'localhost/mcp'], /takes a URL such as/],
      [['--upstream', 'http://me:secret@127.0.0.1/'], /takes no user or password/],
      [[...url, '--', 'true'], /cannot go with a command/],
      [['--upstream-ca', 'x', '--', 'true'], /needs --upstream/],
      [[...url, '--upstream-ca', scratch.write('empty')], /holds no certificate/],
      [[...url, '--upstream-headers', scratch.path('none')], /cannot read --upstream-headers/],
      [[...url, '--upstream-headers', scratch.write('void', '# Nothing\n')], /holds no header/],
      [[...url, '--upstream-headers', scratch.write('bare', '\nBearer secret\n')], /bare:2: it is not of the form/],
      [[...url, '--upstream-headers', scratch.write('ours', 'Content-Length: 1\n')], /belongs to the protocol/],
    ]) {
      const { status, stderr } = await forkfence(['run', ...args]);
      assert.match(stderr, cause);
      assert.doesNotMatch(stderr, /secret/);
      assert.equal(status, 2);
    }
  });
});
