// `forkfence proxy` in front of a server that uses OAuth.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { ClientCredentialsProvider } from '@modelcontextprotocol/sdk/client/auth-extensions.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  HttpFence, INITIALIZE, Scratch, Session, assertRefused, assertUntouched, bearer, mockUpstream, startUpstream, toolCall,
  vacantPort, viaBridge, waitFor,
} from './lib/index.js';

const METADATA = '/.well-known/oauth-protected-resource';
const front = (t, url, flags = [], options = {}) => HttpFence.open(t, { server: [], flags: ['--upstream', url, ...flags], ...options });
const echo = (client) => client.callTool({ name: 'echo', arguments: {} });

async function signIn(proxy) {
  const client = new Client({ name: 'forkfence-tests', version: '1' });
  const authProvider = new ClientCredentialsProvider({ clientId: 'id', clientSecret: 'secret' });
  proxy.clients.push(client);
  await client.connect(new StreamableHTTPClientTransport(proxy.url, { authProvider }));
  return client;
}

async function tokenFor(upstream) {
  const body = new URLSearchParams({ grant_type: 'client_credentials', resource: upstream.url('/mcp') });
  return (await (await fetch(upstream.url('/token'), { method: 'POST', body })).json()).access_token;
}

describe('an upstream with OAuth', { concurrency: 3 }, () => {
  test('lets a client sign in through a proxy that has no tokens, and again when its token is revoked', async (t) => {
    const upstream = await startUpstream(t, ['--oauth', 'any']);
    const client = await signIn(await front(t, upstream.url('/mcp')));
    assertUntouched(await echo(client));
    await fetch(upstream.url('/revoke'));
    assertUntouched(await echo(client));
    await fetch(upstream.url('/forget'));
    assertUntouched(await echo(client));
  });

  test("that checks the audience takes such a token if it knows itself by the proxy's URL", async (t) => {
    const listen = `127.0.0.1:${await vacantPort()}`;
    const upstream = await startUpstream(t, ['--oauth', `http://${listen}/mcp`]);
    assertUntouched(await echo(await signIn(await front(t, upstream.url('/mcp'), [], { listen }))));
  });

  test('that takes only tokens for its own URL is reached with --upstream-headers, which may be renewed', async (t) => {
    const upstream = await startUpstream(t, ['--oauth', 'own']);
    await assert.rejects(signIn(await front(t, upstream.url('/mcp'))), /401/);

    const path = new Scratch().write('headers');
    const renew = async () => writeFileSync(path, `Authorization: Bearer ${await tokenFor(upstream)}\n`);
    await renew();
    const flags = ['--upstream-headers', path];
    const clients = [await (await front(t, upstream.url('/mcp'), flags)).connect('legacy'), (await Session.open(t, viaBridge(upstream.url('/mcp'), { flags }))).client];
    for (const client of clients) assertUntouched(await echo(client));
    await fetch(upstream.url('/revoke'));
    await renew();
    for (const client of clients) assertUntouched(await echo(client));
  });

  test("gets the client's token with the gate's own requests, but never with a request that had none", async (t) => {
    const upstream = await startUpstream(t, ['--oauth', 'own']);
    const box = { create: { tool: 'create', id: 'result.id' }, destroy: { tool: 'destroy', id: 'args.id' }, on_session_end: 'destroy' };
    const proxy = await front(t, upstream.url('/json'), [], { policy: { sandboxes: { box } } });
    const headers = await proxy.initialize(bearer(await tokenFor(upstream)));
    assertUntouched((await proxy.ask({ headers, body: toolCall(1, 'create', { id: 'box' }) })).reply.result);
    const anonymous = { 'Mcp-Session-Id': headers['Mcp-Session-Id'] };
    assert.equal((await proxy.ask({ headers: anonymous, body: toolCall(2, 'echo') })).status, 401);
    assert.equal((await proxy.ask({ headers: anonymous, body: JSON.stringify([{ jsonrpc: '2.0', ...toolCall(3, 'echo') }]) })).status, 401);
    await proxy.close();
    await waitFor('the DELETE', () => upstream.seen().some(({ method }) => method === 'DELETE'));
    assert.deepEqual(upstream.seen().flatMap(({ destroyed }) => destroyed ?? []), ['box']);
  });

  test("keeps a session for its owner, whoever else learns its id", async (t) => {
    const seen = [];
    const url = await mockUpstream(t, ({ method: verb, headers }, response, { id, method }) => {
      seen.push(`${method ?? verb} ${headers.authorization}`);
      if (headers.authorization !== 'Bearer ada' && method !== 'initialize') return response.writeHead(404).end();
      response.setHeader('Mcp-Session-Id', 'one');
      return id === undefined ? response.writeHead(202).end() : response.end(JSON.stringify({ jsonrpc: '2.0', id, result: {} }));
    });
    const proxy = await front(t, url);
    const ada = await proxy.initialize(bearer('ada'));
    const bob = { ...ada, ...bearer('bob') };
    seen.length = 0;
    assert.equal((await proxy.ask({ headers: bob, body: toolCall(1, 'echo') })).status, 404);
    for (const headers of [bob, { 'Mcp-Session-Id': ada['Mcp-Session-Id'] }])
      assert.equal((await proxy.ask({ method: 'DELETE', headers })).status, 401);
    assert.equal((await proxy.ask({ headers: ada, body: toolCall(2, 'echo') })).status, 200);
    assert.equal((await proxy.ask({ method: 'DELETE', headers: ada })).status, 200);
    assert.deepEqual(seen, ['tools/call Bearer bob', 'ping Bearer ada', 'tools/call Bearer ada', 'DELETE Bearer ada']);
  });

  test('is not shown to the clients of a proxy that has tokens, or credentials for it', async (t) => {
    const upstream = await startUpstream(t, ['--oauth', 'any']);
    const scratch = new Scratch();
    const token = await tokenFor(upstream);
    for (const flags of [['--tokens', scratch.write('tokens', `${token} ada\n`)], ['--upstream-headers', scratch.write('headers', 'Authorization: old\n')]]) {
      const proxy = await front(t, upstream.url('/mcp'), flags);
      const answer = await proxy.ask({ headers: bearer(token), body: INITIALIZE });
      assertRefused(answer, 502, /HTTP 401/);
      assert.equal(answer.headers['www-authenticate'], undefined);
      assert.equal((await proxy.ask({ method: 'GET', path: `${METADATA}/mcp` })).status, 404);
    }
  });

  test("has its metadata served under the proxy's URL, from its own origin alone", async (t) => {
    const asked = [];
    const url = await mockUpstream(t, (request, response, message) => {
      if (message) return response.writeHead(403, { 'WWW-Authenticate': `Bearer resource_metadata="${message.params.at}", scope="write"` }).end();
      asked.push(request.url);
      return request.url === METADATA ? response.writeHead(404).end() : response.end('{"resource": "theirs", "scopes_supported": ["write"]}');
    });
    const proxy = await front(t, url.replace('/mcp', '/v1/tools'));
    const challenge = async (at) => (await proxy.ask({ body: { id: 1, method: 'ping', params: { at } } })).headers['www-authenticate'];
    const get = (path, headers) => proxy.ask({ method: 'GET', path, headers });

    assert.deepEqual((await get(`${METADATA}/mcp`)).reply, { resource: proxy.url.href, scopes_supported: ['write'] });
    assertRefused(await get(METADATA), 404, /HTTP 404/);
    assertRefused(await get(`${METADATA}/other`), 404, /no OAuth metadata at this path/);
    const elsewhere = `http://127.0.0.1:${await vacantPort()}/about`;
    assert.equal(await challenge(elsewhere), `Bearer resource_metadata="${elsewhere}", scope="write"`);
    assert.equal(await challenge(new URL('/about', url)), `Bearer resource_metadata="${proxy.url.origin}${METADATA}/mcp", scope="write"`);
    assert.equal((await get(`${METADATA}/mcp`, { 'X-Forwarded-Proto': 'https' })).reply.resource, `https://${proxy.url.host}/mcp`);
    assert.deepEqual(asked, [`${METADATA}/v1/tools`, METADATA, '/about']);
  });
});
