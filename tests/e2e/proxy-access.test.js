// Who may use the proxy: tokens, hosts and origins, and TLS.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import {
  FIXTURE_SERVER, HttpFence, INITIALIZE, NOBODY, Scratch, assertDenied, assertUntouched, bearer, forAnyone, forkfence,
  modernRequest, textOf, toolCall,
} from './lib/index.js';

const [ALICE, ALICE_AGAIN, BOB] = ['a', 'c', 'b'].map((letter) => letter.repeat(32));
const unprobed = (t, flags, options) => HttpFence.open(t, { ...options, flags: ['--no-probe', ...flags] });

async function assertNoStart(flags, cause) {
  const { status, stderr } = await forkfence(['proxy', '--no-probe', ...flags, '--', 'true']);
  assert.equal(status, 2);
  assert.match(stderr, cause);
  return stderr;
}

test('a token names a grant, with its own policy, counters and sessions', async (t) => {
  const scratch = new Scratch();
  scratch.policy({ tools: { work: { action: 'deny' } }, resources: { call: { processes: 5 } } }, 'bob.json');
  const tokens = scratch.write('tokens', `\ufeff# who\r${ALICE} alice\r\n\n${ALICE_AGAIN}\talice\n${BOB} bob bob.json`);
  const policy = { tools: { once: { limits: [{ counter: 'n', window: 'hour', max: 1, scope: 'grant' }] } } };
  const proxy = await unprobed(t, ['--tokens', tokens], { scratch, policy });
  assert.match(proxy.stderr, /bob\.json: its resource limits are not enforced/);

  for (const token of [undefined, 'd'.repeat(32), ALICE.slice(1), `${ALICE}a`, 'a'.repeat(300)]) {
    const answer = await proxy.ask({ headers: bearer(token), body: INITIALIZE });
    assert.equal(answer.status, 401);
    assert.match(answer.headers['www-authenticate'], /^Bearer /);
  }
  assert.deepEqual(proxy.audit.events('session.start'), []);

  const [alice, bob] = await Promise.all([ALICE, BOB].map((token) => proxy.connect('legacy', { token })));
  assertUntouched(await alice.callTool({ name: 'work' }));
  assertDenied(await bob.callTool({ name: 'work' }));
  const modern = async (token, tool) => (await proxy.ask(modernRequest(toolCall(1, tool), bearer(token)))).reply.result;
  assertUntouched(await modern(ALICE_AGAIN, 'once'));
  assertDenied(await alice.callTool({ name: 'once' }), /rate limit/);
  assertDenied(await modern(BOB, 'work'));

  const session = (token) => ({ ...bearer(token), 'Mcp-Session-Id': alice.transport.sessionId });
  for (const request of [{ body: toolCall(9, 'work') }, { method: 'GET' }, { method: 'DELETE' }])
    assert.equal((await proxy.ask({ ...request, headers: session(BOB) })).status, 404);
  assert.equal((await proxy.ask({ headers: session(ALICE_AGAIN), body: toolCall(9, 'work') })).status, 200);

  await proxy.close();
  assert.deepEqual(proxy.audit.events('session.start').map(({ grant }) => grant).sort(), ['alice', 'alice', 'bob', 'bob']);
  assert.doesNotMatch(scratch.read('audit.jsonl') + proxy.stderr + proxy.receivedText(), /aaaaaaaaaaaaaaaa/);
});

test("under sudo the tokens may be root's alone, and a tool gets neither them nor a descriptor of the proxy", async (t) => {
  const scratch = new Scratch(NOBODY);
  const tokens = scratch.write('tokens', `${ALICE} alice`);
  chmodSync(tokens, 0o600);
  const env = { SUDO_UID: `${NOBODY}`, SUDO_GID: `${NOBODY}` };
  const proxy = await HttpFence.open(t, { scratch, env, server: forAnyone(FIXTURE_SERVER), flags: ['--tokens', tokens] });
  const client = await proxy.connect('legacy', { token: ALICE });
  const script = `id -u; cat "$0"; readlink /proc/$PPID/fd/* | grep -c -e bpf -e pidfd -e signalfd`;
  const result = await client.callTool({ name: 'work', arguments: { steps: [{ run: ['sh', '-c', script, tokens] }] } });
  assert.equal(textOf(result), `${NOBODY}\n0\nstatus=1\n`);
});

test('a bad file of tokens is refused by line, without showing a secret', async () => {
  for (const [text, cause] of [
    ['# nobody\n', /holds no token/],
    [`\n${ALICE}`, /tokens:2: a line is TOKEN GRANT/],
    [`alice ${ALICE}`, /tokens:1: the token, which comes first/],
    [`continuous-integration ${ALICE}`, /tokens:1: the second word looks like the token/],
    [Buffer.from(`${ALICE} alice`, 'utf16le'), /save it as UTF-8/],
    [`${ALICE} alice\n${ALICE} bob`, /tokens:2: .*same token/],
    [`${ALICE} alice\n${BOB} alice other.json`, /tokens:2: .*another policy/],
    [`${ALICE} alice missing.json`, /tokens:1: .*missing\.json/],
  ]) {
    const stderr = await assertNoStart(['--listen', '127.0.0.1:0', '--tokens', new Scratch().write('tokens', text)], cause);
    assert.ok(!stderr.includes(ALICE));
  }
});

test('bad options are refused before anything starts', async (t) => {
  const { url } = await unprobed(t, []);
  const listen = ['--listen', '127.0.0.1:0'];
  for (const [flags, cause] of [
    [[], /--listen HOST:PORT is missing/],
    [['--listen', '8080'], /not HOST:PORT/],
    [['--listen', '127.0.0.1:65536'], /not HOST:PORT/],
    [['--listen', url.host], /Address already in use/],
    [[...listen, '--max-body', '1GiB'], /at most 64MiB/],
    [[...listen, '--max-sessions', '0'], /--max-sessions is "0"/],
    [[...listen, '--tls-cert', 'x'], /go together/],
    [[...listen, '--tokens', 'x', '--grant', 'y'], /--grant cannot go with --tokens/],
    [[...listen, '--allow-origins', 'example.com'], /not an origin/],
    [[...listen, '--allow-hosts', '*'], /not a host name/],
  ])
    await assertNoStart(flags, cause);
});

test('off loopback it starts only with tokens, or when told to', async (t) => {
  // In a network namespace of its own, where nothing can reach it.
  const start = (...flags) => unprobed(t, flags, { listen: '0.0.0.0:8080', prefix: ['unshare', '--net', '--fork'] });
  await assert.rejects(start(), /open to other machines: give --tokens FILE, or --no-tokens/);
  for (const flags of [['--no-tokens'], ['--tokens', new Scratch().write('tokens', `${ALICE} alice`)]])
    assert.equal((await start(...flags)).url.href, 'http://0.0.0.0:8080/mcp');
});

test('a foreign Host or Origin gets 403, and a listed page gets CORS headers', async (t) => {
  const proxy = await unprobed(t, ['--allow-hosts', 'a.example,mcp.example', '--allow-origins', 'https://app.example']);
  const ask = (headers) => proxy.ask(modernRequest({ id: 1, method: 'ping' }, headers));
  for (const [headers, status] of [
    [{ Host: 'rebound.example' }, 403],
    [{ Host: 'rebound.example', Origin: 'http://rebound.example' }, 403],
    [{ Host: 'localhost.rebound.example' }, 403],
    [{ Origin: 'https://other.example' }, 403],
    [{ Origin: 'https://app.example.other.example' }, 403],
    [{ Origin: 'http://127.0.0.1:1' }, 403],
    [{ Origin: 'null' }, 403],
    [{ Origin: proxy.url.origin }, 200],
    [{ Host: 'LOCALHOST:1' }, 200],
    [{ Host: '[::1]:1' }, 200],
    [{ Host: 'mcp.example:443' }, 200],
  ]) {
    const answer = await ask(headers);
    assert.deepEqual([answer.status, answer.headers['access-control-allow-origin']], [status, undefined], JSON.stringify(headers));
  }
  const page = { Origin: 'https://app.example' };
  assert.equal((await ask(page)).headers['access-control-allow-origin'], page.Origin);
  const preflight = await proxy.ask({ method: 'OPTIONS', headers: { ...page, 'Access-Control-Request-Headers': 'mcp-name' } });
  assert.deepEqual([preflight.status, preflight.headers['access-control-allow-headers']], [204, 'mcp-name']);
  assert.equal((await proxy.ask({ method: 'GET', path: '/healthz', headers: { Host: 'pod.example' } })).status, 200);
});

test('with a certificate it serves HTTPS, and nothing in the clear', async (t) => {
  const scratch = new Scratch();
  const [cert, key, otherKey] = ['cert', 'key', 'other'].map((name) => scratch.path(name));
  const make = (keyPath) => execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes',
    '-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', keyPath, '-out', cert], { stdio: 'ignore' });
  [otherKey, key].forEach(make);
  const listen = ['--listen', '127.0.0.1:0'];
  await assertNoStart([...listen, '--tls-cert', cert, '--tls-key', otherKey], /cannot use .*other as the certificate's key/);
  await assertNoStart([...listen, '--tls-cert', scratch.path('none'), '--tls-key', key], /none.*No such file/);

  const proxy = await unprobed(t, ['--tls-cert', cert, '--tls-key', key]);
  const ca = readFileSync(cert);
  await assert.rejects(fetch(`http://${proxy.url.host}/healthz`));
  await assert.rejects(proxy.ask({ body: INITIALIZE }), /self.signed/);

  const text = 'a'.repeat(2_000_000);
  assert.equal(textOf((await proxy.ask({ ca, ...modernRequest(toolCall(1, 'work', { text })) })).reply.result), JSON.stringify({ text }));
  const steps = [{ send: { method: 'notifications/message', params: {} } }, { hang: true }];
  (await proxy.start({ ca, ...modernRequest(toolCall(2, 'work', { steps })) }).answer).drop();
  await proxy.audit.event('call.end', { outcome: 'cancelled' });
  assert.equal(await proxy.close(), 0);
});
