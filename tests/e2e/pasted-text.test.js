// Characters that cannot be seen, or that steer a terminal: in the files that people write, and in what forkfence prints.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';
import { Daemon, Scratch, assertUntouched, forkfence, waitFor } from './lib/index.js';

const STEERING = 'a\x9b31m\u202eb\u2066\x7f\u2028';
const RAW = /[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/;
const TOKEN = '0123456789abcdef0123456789abcdef';
const scratch = new Scratch();

test("a client's control and direction characters are escaped in the log and in every listing", async (t) => {
  const policy = { tools: { [`held${STEERING}x`]: { action: 'require_approval' } } };
  const daemon = await openWatched(t);
  const session = await daemon.session({ policy, flags: ['--name', STEERING] });
  assertUntouched(await session.call(STEERING));
  session.call(`held${STEERING}x`, { [STEERING]: STEERING }).catch(() => {});
  const listing = async (...args) => (await daemon.command(args)).stdout;
  await waitFor('the held call', async () => (await listing('approvals')).includes('held'));

  assert.equal((await daemon.audit.event('call.start')).tool, STEERING);
  assert.equal((await daemon.list())[0].name, STEERING);
  const dashboard = await Dashboard.open(daemon);
  const outputs = {
    log: readFileSync(daemon.audit.path, 'utf8'),
    ps: await listing('ps'),
    'ps --json': await listing('ps', '--json'),
    approvals: await listing('approvals'),
    'approvals --json': await listing('approvals', '--json'),
    events: (await forkfence(['events', daemon.audit.path])).stdout,
    'events --json': (await forkfence(['events', '--json', daemon.audit.path])).stdout,
    check: (await forkfence(['check', session.scratch.path('policy.json')])).stdout,
    dashboard: (await dashboard.request('/api/overview')).text,
    stderr: (await forkfence(['check', scratch.path(STEERING)])).stderr,
  };
  for (const [name, text] of Object.entries(outputs)) {
    assert.doesNotMatch(text, RAW, name);
    assert.match(text, /\\u202e/, name);
  }
  assert.doesNotMatch((await dashboard.request('/metrics')).text, RAW);
});

test('check names a no-break space, whether it breaks the policy or only changes a rule', async () => {
  const broken = await forkfence(['check', scratch.write('a.yaml', 'resources:\n  call: {memory: 2\u00a0GiB}\n')]);
  assert.equal(broken.status, 2);
  assert.match(broken.stderr, /a\.yaml:2: column 19 has a no-break space \(U\+00A0\)/);

  const rule = (value) => `all_tools:\n  deny_if:\n    - {path: args.c, op: contains, value: "${value}"}\n`;
  const pasted = await forkfence(['check', scratch.write('b.yaml', rule('rm\u00a0-rf'))]);
  assert.equal(pasted.status, 0);
  assert.match(pasted.stderr, /b\.yaml:3: column 46 has a no-break space/);
  const meant = await forkfence(['check', scratch.write('c.yaml', rule('rm\\u00a0-rf'))]);
  assert.deepEqual([meant.status, meant.stderr], [0, '']);
});

test('the daemon names one in its ceiling', async (t) => {
  const daemon = await Daemon.open(t, { policy: { helpers: ['a\u00a0b'] } });
  assert.match(daemon.stderr, /policy\.json:4: column 7 has a no-break space/);
});

test("one is named in a tokens file, in upstream headers and in a client's config, and no secret is shown", async () => {
  const tokens = scratch.write('tokens', `# a\u00a0comment\r\n${TOKEN}\u00a0alice\r\n`);
  const headers = scratch.write('headers', `Authorization\u00a0: Bearer ${TOKEN}\n`);
  const config = scratch.write('config.json', '{\n  "mcpServers":\u00a0{}\n}\n');
  for (const [args, named] of [
    [['proxy', '--no-probe', '--listen', '0', '--tokens', tokens, '--', 'true'], /tokens:2: column 33 has a no-break space/],
    [['run', '--upstream', 'http://127.0.0.1:1/', '--upstream-headers', headers], /headers:1: column 14 has a no-break space/],
    [['wrap', config], /config\.json:2:16: expected a value; column 16 has a no-break space/],
  ]) {
    const { status, stderr } = await forkfence(args);
    assert.notEqual(status, 0);
    assert.match(stderr, named);
    assert.doesNotMatch(stderr, new RegExp(`${TOKEN}|tokens:1`));
  }
});

test('one is named in an option that is refused, and only then', async () => {
  for (const [flags, named] of [
    [['--limit', 'processes=3,\u00a0memory=1Gi'], /"memory"; character 13 of the argument is a no-break space \(U\+00A0\)/],
    [['--session-limit', 'memory=1\u202fGi'], /character 9 of the argument is a narrow no-break space/],
    [['--daemon-wait', '\u201c5s\u201d'], /character 1 of the argument is a curly quote/],
    [['--limit\u00a0processes=3'], /unknown option .*; character 8 of the argument is a no-break space/],
    [['--limit', 'mem=1Gi'], /the nearest known key is "memory"; see /],
  ]) {
    const { status, stderr } = await forkfence(['run', ...flags, '--', 'true']);
    assert.equal(status, 2);
    assert.match(stderr, named);
  }
});

test('a Markdown code fence around a policy or a config is named', async () => {
  const fenced = scratch.write('fenced.json', '\n```json\n{}\n```\n');
  for (const command of ['check', 'wrap']) {
    const { status, stderr } = await forkfence([command, fenced]);
    assert.equal(status, 2);
    assert.match(stderr, /fenced\.json:2:.* Markdown code fence/);
  }
});

test('a comment after an upstream header draws a warning, and other uses of # draw none', async () => {
  const headers = scratch.write('commented', `# a # b\nX-Room: a#1\nAuthorization: Bearer ${TOKEN} # mine\nwrong\n`);
  const { stderr } = await forkfence(['run', '--upstream', 'http://127.0.0.1:1/', '--upstream-headers', headers]);
  assert.deepEqual(stderr.match(/commented:\d+: the # and what follows/g), ['commented:3: the # and what follows']);
  assert.doesNotMatch(stderr, new RegExp(TOKEN));
});

test('a metrics token may have a byte order mark and CRLF', async (t) => {
  const daemon = await openWatched(t, { flags: ['--metrics-token', scratch.write('token', `\ufeff${TOKEN}\r\n`)] });
  assert.equal((await (await Dashboard.open(daemon)).request('/metrics', { token: TOKEN })).status, 200);
});
