import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Dashboard, openWatched } from './lib/dashboard.js';
import {
  Cloud, Daemon, FORKFENCE, NOBODY, STRANGER, Scratch, Session, assertDenied, assertUntouched, forkfence, textOf,
  waitFor,
} from './lib/index.js';

const holding = { tools: { risky: { action: 'require_approval' } } };
const held = (dashboard) => waitFor('a held call', async () => (await dashboard.get('overview')).approvals[0]);
const latest = async (dashboard) => dashboard.get(`call?id=${(await dashboard.get('overview')).calls[0].id}`);

test("a token shows its user's sessions alone, and no fenced process gets one", async (t) => {
  const daemon = await openWatched(t);
  const [root, owner, stranger] = await Promise.all([undefined, NOBODY, STRANGER].map((uid) => Dashboard.open(daemon, { uid })));
  const session = await daemon.session({ uid: NOBODY, policy: { tools: { ...holding.tools, no: { action: 'deny' } } } });

  const asked = textOf(await session.launch([FORKFENCE, 'dashboard', '--json', '--socket', daemon.socket]));
  assert.equal(asked, 'status=1\n');
  await waitFor('the cause', () => session.stderr.includes('a fenced process may not open the dashboard'));

  assertDenied(await session.call('no'));
  const call = session.call('risky');
  const { id } = await held(owner);
  const extent = async (dashboard) => {
    const { sessions, calls, denials, approvals, totals } = await dashboard.get('overview');
    const { tools } = await dashboard.get('tools');
    const { status } = await dashboard.request(`/api/call?id=${id}`);
    return [...[sessions, calls, denials, approvals, tools].map(({ length }) => length), totals.processes, status];
  };
  assert.deepEqual(await extent(root), [1, 3, 1, 1, 3, 1, 200]);
  assert.deepEqual(await extent(owner), [1, 3, 1, 1, 3, 1, 200]);
  assert.deepEqual(await extent(stranger), [0, 0, 0, 0, 0, 0, 404]);
  assert.equal((await stranger.decide(id, true)).status, 404);
  assert.equal((await owner.request('/metrics')).status, 401);
  assert.equal((await owner.decide(id, true)).status, 204);
  assertUntouched(await call);
  assert.equal((await latest(root)).approval.uid, NOBODY);
});

test("with --approvers, the owner's token may only deny", async (t) => {
  const daemon = await openWatched(t, { flags: ['--approvers', `${STRANGER}`] });
  const [owner, approver] = await Promise.all([NOBODY, STRANGER].map((uid) => Dashboard.open(daemon, { uid })));
  const session = await daemon.session({ uid: NOBODY, policy: holding });

  const first = session.call('risky');
  const { id } = await held(approver);
  assert.equal((await owner.get('overview')).may_approve, false);
  assert.equal((await owner.decide(id, true)).status, 403);
  assert.equal((await approver.decide(id, true)).status, 204);
  assertUntouched(await first);
  const second = session.call('risky');
  assert.equal((await owner.decide((await held(owner)).id, false, 'No.')).status, 204);
  assertDenied(await second, /No\./);
});

test('a request needs a known host, its own origin, a token and a sound body', async (t) => {
  const scratch = new Scratch();
  const [ca, key] = ['cert', 'key'].map((name) => scratch.path(name));
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-subj', '/CN=test',
    '-addext', 'subjectAltName=IP:127.0.0.1,DNS:listed.test,DNS:other.test', '-keyout', key, '-out', ca], { stdio: 'ignore' });
  const daemon = await openWatched(t, { flags: ['--allow-hosts', 'listed.test', '--tls-cert', ca, '--tls-key', key] });
  const dashboard = await Dashboard.open(daemon);
  const request = (path, options) => dashboard.request(path, { ca: readFileSync(ca), ...options });
  const [, ticket] = dashboard.link.split('#ticket=');
  assert.match(dashboard.url, /^https:\/\/127\.0\.0\.1:\d+$/);

  for (const [status, path, options] of [
    [200, '/', { token: null }],
    [403, '/', { headers: { Host: 'other.test' } }],
    [200, '/api/overview', { headers: { Host: 'listed.test', Origin: 'https://listed.test' } }],
    [403, '/api/overview', { headers: { Host: 'other.test', Origin: 'https://other.test' } }],
    [403, '/api/overview', { headers: { Origin: 'https://listed.test' } }],
    [403, '/api/decide', { headers: { Origin: 'null' }, body: '{}' }],
    [401, '/api/overview', { token: null }],
    [401, '/api/overview', { token: ticket }],
    [401, '/metrics', { token: null }],
    [401, '/api/login', { method: 'POST' }],
    [200, '/api/login', { method: 'POST', token: ticket }],
    [401, '/api/login', { method: 'POST', token: ticket }],
    [405, '/api/decide'],
    [400, '/api/decide', { body: '{"id":"x"}' }],
    [400, '/api/decide', { body: '[' }],
    [400, '/api/decide', { method: 'POST' }],
    [413, '/api/decide', { body: ' '.repeat(17_000) }],
    [404, '/api/call?id'],
    [404, '/nothing'],
  ]) assert.equal((await request(path, options)).status, status, `${path} ${JSON.stringify(options)?.slice(0, 100)}`);
  assert.match((await request('/')).headers['content-security-policy'], /^default-src 'none'; script-src 'self';/);
});

test('a tool shows its class and the stricter of policy and ceiling, also after a restart', async (t) => {
  const daemon = await openWatched(t, {
    policy: { resources: { call: { processes: 20 } }, tools: { delete_all: { action: 'require_approval' } } },
  });
  const session = await daemon.session({
    serverFlags: ['--tools', 'get_time,delete_all'],
    flags: ['--limit', 'memory=64Mi'],
    policy: { resources: { call: { processes: 50 } }, tools: { get_time: { class: 'Write', risk: 'medium', rate_limit: '5/minute' } } },
  });
  await session.client.listTools();
  const running = session.call('get_time', { steps: [{ until: session.scratch.path('go') }] });
  await waitFor('the call to arrive', () => session.receivedCalls().length);

  for (const step of [() => {}, () => daemon.restart()]) {
    await step();
    const dashboard = await Dashboard.open(daemon);
    const [stated, guessed] = await waitFor('both tools', async () => {
      const { tools } = await dashboard.get('tools');
      return tools.length === 2 && tools;
    });
    assert.deepEqual([stated.class, stated.risk, stated.guess, stated.action], ['Write', 'medium', null, 'allow']);
    assert.match(stated.rules.join(), /^limit +5 .*minute/);
    assert.deepEqual([stated.limits.processes, stated.limits.memory], ['20', '64MiB']);
    assert.deepEqual([guessed.class, guessed.action, guessed.ceiling_action], ['Destructive', 'allow', 'require_approval']);
    assert.equal((await latest(dashboard)).state, 'running');
  }
  session.scratch.write('go');
  assertUntouched(await running);
});

test('what is remembered is bounded, and the daemon then sleeps', async (t) => {
  const daemon = await openWatched(t);
  const dashboard = await Dashboard.open(daemon);
  const session = await daemon.session({ policy: { default: 'deny', tools: { work: {} } } });

  assertUntouched(await session.work('serial 1100'));
  const call = await waitFor('the call to be over', async () => {
    const call = await latest(dashboard);
    return call.over && call;
  });
  assert.deepEqual([call.state, call.tree.length, call.left_out], ['ok', 1024, 77]);
  assert.ok(call.tree.some(({ command }) => command.endsWith('serial 1100')));

  for (let i = 0; i < 42; i++) await Promise.all(Array.from({ length: 100 }, (_, j) => session.call(`invented${i}.${j}`)));
  const { counts, calls, denials } = await waitFor('every denial', async () => {
    const overview = await dashboard.get('overview');
    return overview.denials[0].count === 4200 && overview;
  });
  assert.deepEqual([counts.all, calls.length, denials.length], [4096, 50, 1]);
  assert.equal((await dashboard.get('tools')).tools.length, 1 + 64);

  await session.close();
  await daemon.idle();
  const switches = () => readFileSync(`/proc/${daemon.process.pid}/status`, 'utf8').match(/^voluntary_ctxt.*/m)[0];
  await waitFor('a second with no wake-up', async () => switches() === (await sleep(1000).then(switches)));
});

test('a private daemon serves it too, with its sandboxes and what it only observed', async (t) => {
  const cloud = await Cloud.open(t);
  const state = new Scratch().path('state');
  mkdirSync(state, 0o700);
  const session = await Session.open(t, {
    server: cloud.server,
    audit: false,
    flags: ['--dashboard', '0', '--state', state, '--observe'],
    policy: { default: 'deny', sandboxes: { vm: { create: { tool: 'cloud_sandbox_create', id: 'result.id' } } } },
  });
  const dashboard = await Dashboard.open({ command: (args) => forkfence([...args, '--state', state]) });

  assertUntouched(await session.call('cloud_sandbox_create'));
  const sandbox = await waitFor('a sandbox', async () => (await dashboard.get('sandboxes')).sandboxes.find(({ id }) => id));
  const call = await dashboard.get(`call?id=${sandbox.call}`);
  assert.deepEqual([sandbox.id, sandbox.state, call.observed, call.rule], ['vm-1', 'live', true, 'default']);
  const { text } = await dashboard.request('/metrics');
  assert.match(text, /^forkfence_sandboxes\{state="live"\} 1$/m);
  assert.match(text, /^forkfence_calls_total\{tool="cloud_sandbox_create",decision="would_deny"\} 1$/m);
});

test('bad options, and a daemon with no dashboard, say what to do', async (t) => {
  const daemon = await Daemon.open(t);
  const none = await daemon.command(['dashboard']);
  assert.equal(none.status, 1);
  assert.match(none.stderr, /no daemon serves a dashboard.*--listen/);

  const scratch = new Scratch();
  const own = ['daemon', '--socket', scratch.path('socket'), '--state', scratch.path('state'), '--audit', scratch.path('log')];
  for (const [flags, cause] of [
    [['--listen', 'localhost'], /--listen takes PORT or HOST:PORT/],
    [['--listen', '99999'], /--listen takes PORT or HOST:PORT/],
    [['--metrics-token', scratch.write('short', 'short\n')], /--metrics-token needs --listen/],
    [['--listen', '0', '--tls-key', 'key'], /give both/],
  ]) {
    const { status, stderr } = await forkfence([...own, ...flags]);
    assert.equal(status, 2);
    assert.match(stderr, cause);
  }
  const watched = await forkfence(['exec', '--tool', 'work', '--dashboard', '0', '--metrics-token', scratch.path('short'), '--', 'true']);
  assert.equal(watched.status, 2);
  assert.match(watched.stderr, /must be 16 to 256 visible/);
});
