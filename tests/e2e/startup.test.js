import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { test } from 'node:test';
import { FORKFENCE, Scratch, forkfence, runToEnd } from './lib/index.js';

const NOBODY = 65534;
const SERVER = ['--', 'echo', 'started'];

function asNobody(args) {
  const scratch = new Scratch();
  // The checkout may lie in a home that others cannot enter.
  copyFileSync(FORKFENCE, scratch.path('forkfence'));
  const options = { uid: NOBODY, gid: NOBODY, cwd: '/', env: { PATH: '/usr/bin:/bin' } };
  return runToEnd([scratch.path('forkfence'), ...args], options);
}

function assertRefusedInOneLine(result, ...patterns) {
  assert.notEqual(result.status, 0);
  assert.equal(result.stdout, '');
  assert.match(result.stderr, /^forkfence: [^\n]+\n$/);
  for (const pattern of patterns) assert.match(result.stderr, pattern);
}

test('without privilege one sentence says how to get it, and nothing starts', async () => {
  assertRefusedInOneLine(await asNobody(['run', ...SERVER]), /sudo/, /--no-probe/);
  assertRefusedInOneLine(await asNobody(['exec', '--tool', 'shell', ...SERVER]), /sudo/);
});

test('--no-probe needs no privilege', async () => {
  const result = await asNobody(['run', '--no-probe', ...SERVER]);
  assert.deepEqual([result.status, result.stdout], [0, 'started\n']);
});

test('without BTF one sentence says what the kernel needs, and nothing starts', async () => {
  const hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"';
  const result = await runToEnd(['unshare', '--mount', 'sh', '-c', hide, 'sh', FORKFENCE, 'run', ...SERVER]);
  assertRefusedInOneLine(result, /BTF/);
});

for (const command of [['run'], ['exec', '--tool', 'shell']]) {
  test(`under sudo, ${command[0]} starts its command as the user who called sudo`, async () => {
    const env = { ...process.env, SUDO_UID: NOBODY, SUDO_GID: NOBODY, SUDO_USER: 'nobody' };
    const script = 'id -u; id -ru; id -G; grep CapEff /proc/self/status';
    const result = await forkfence([...command, '--', 'sh', '-c', script], { env, cwd: '/' });
    assert.equal(result.stdout, `${NOBODY}\n${NOBODY}\n${NOBODY}\nCapEff:\t0000000000000000\n`);
  });
}

test("the server inherits no descriptor of forkfence's own", async () => {
  const flags = ['--audit', new Scratch().path('audit.jsonl')];
  const list = ['sh', '-c', 'ls /proc/$$/fd; exit'];
  const direct = (await runToEnd(list)).stdout.split('\n');
  const fenced = (await forkfence(['run', ...flags, '--', ...list])).stdout.split('\n');
  assert.ok(fenced.includes('1'));
  assert.deepEqual(fenced.filter((fd) => !direct.includes(fd)), []);
});

test('a server that does not exist is named', async () => {
  assertRefusedInOneLine(await forkfence(['run', '--', 'no-such-server']), /no-such-server/);
});

test('an audit log that cannot be opened is named, and nothing starts', async () => {
  const path = `${new Scratch().write('file')}/audit.jsonl`;
  assertRefusedInOneLine(await forkfence(['run', '--audit', path, ...SERVER]), /audit\.jsonl/);
  assertRefusedInOneLine(await forkfence(['run', '--audit', '/dev/stdout', ...SERVER]), /use --audit \/dev\/stderr/);
});
