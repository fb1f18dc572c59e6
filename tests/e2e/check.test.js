import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { READY_POLICIES, Scratch, forkfence } from './lib/index.js';

const scratch = new Scratch();
const check = (...args) => forkfence(['check', ...args]);
const policy = scratch.policy({
  default: 'deny',
  resources: { call: { memory: '1Gi' } },
  tools: {
    build: { rate_limit: '6/minute', resources: { processes: 8 } },
    wipe: { action: 'deny', reason: 'Ask \u001b[31mfirst.' },
    never: { rate_limit: { max: 0, window: 1 } },
  },
});

test('every ready policy is valid', async () => {
  for (const path of READY_POLICIES) {
    const { status, stderr } = await check(path);
    assert.equal(status, 0, stderr);
  }
});

test('shows the effective limits, and which are defaults', async () => {
  const { status, stdout } = await check(policy);
  assert.equal(status, 0);
  assert.match(stdout, /threads +16384 \(default\)/);
  assert.match(stdout, /processes +512 \(default\)/);
  assert.match(stdout, /tool build: allow\n +limit +6 calls per minute.*\n +processes +8\n/);
  assert.match(stdout, /unlisted tools: deny/);
  assert.ok(!stdout.includes('\u001b'));
});

test("a call's on_session_end is the session's unless it states its own", async () => {
  const keeping = new Scratch().policy({
    resources: { session: { on_session_end: 'keep' } },
    tools: { build: { resources: { on_session_end: 'kill' } } },
  });
  assert.match((await check(keeping)).stdout, /each call.*\n( .*\n)* +on_session_end +keep \(default\)\n/);
  assert.match((await check(keeping, '--call', 'other')).stdout, /on_session_end +keep \(default\)\n/);
  assert.match((await check(keeping, '--call', 'build')).stdout, /on_session_end +kill\n/);
  assert.match((await check(policy, '--call', 'build')).stdout, /on_session_end +kill \(default\)\n/);
});

test('an allowed call exits 0 and shows its limits', async () => {
  const { status, stdout } = await check(policy, '--call', 'build', '--args', '{"target": "all"}');
  assert.equal(status, 0);
  assert.match(stdout, /^allowed build\n.*processes +8\n.*memory +1GiB\n/s);
});

test('a denied call exits 1 and names its rule', async () => {
  const rules = { other: 'default', wipe: 'tools.wipe.action', never: 'tools.never.rate_limit' };
  for (const [tool, rule] of Object.entries(rules)) {
    const { status, stdout } = await check('--call', tool, policy);
    assert.equal(status, 1);
    assert.ok(stdout.endsWith(`Retrying will not help.\nrule: ${rule}\n`), stdout);
  }
});

test('a bad policy exits 2 with file, line and cause', async () => {
  const path = scratch.write('typo', '{\n  "tools": {\n    "a": {"limts": []}\n  }\n}');
  assert.deepEqual(await check(path), {
    status: 2,
    signal: null,
    stdout: '',
    stderr: `forkfence: ${path}:3: unknown key "limts"; the nearest known key is "limits"\n`,
  });
});

test('a byte order mark and CRLF change nothing', async () => {
  const windows = scratch.write('windows', `\ufeff${readFileSync(policy, 'utf8').replaceAll('\n', '\r\n')}`);
  assert.deepEqual(await check(windows), await check(policy));
});

test('a policy may have 4 MiB and no more', async () => {
  const sized = (size) => check(scratch.write('large', '{}'.padEnd(size)));
  assert.equal((await sized(4 << 20)).status, 0);
  assert.match((await sized((4 << 20) + 1)).stderr, /at most 4 MiB/);
});

test('a mistake on the command line exits 2 and names itself', async () => {
  const mistakes = [
    [[], /one policy file/],
    [[scratch.path('absent')], /absent: cannot read the policy: No such file/],
    [[policy, '--frob'], /unknown option --frob/],
    [[policy, '--call'], /--call needs a value/],
    [[policy, '--args', '{}'], /--args needs --call/],
    [[policy, '--call', 'build', '--args', '[]'], /must be a JSON object/],
    [[policy, '--call', 'build', '--args', '{"a":1,"a":2}'], /repeated/],
  ];
  for (const [args, message] of mistakes) {
    const { status, stderr } = await check(...args);
    assert.equal(status, 2);
    assert.match(stderr, message);
  }
});

test('--help shows the usage', async () => {
  const { status, stdout } = await check('--help');
  assert.equal(status, 0);
  assert.match(stdout, /^Usage: forkfence check POLICY/);
});
