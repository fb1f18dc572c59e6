// `cpus` where there is no cgroup. tests/guest has the rest.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FORKFENCE, Scratch, forkfence, runToEnd } from './lib/index.js';

/** Runs forkfence where /run shows no systemd, whatever this machine has. */
const withoutSystemd = (args) =>
  runToEnd(['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs run /run && exec "$@"', 'sh', FORKFENCE, ...args]);
const policyFlags = (policy) => ['--policy', new Scratch().policy(policy)];
const ONE_TOOL = { tools: { build: { resources: { cpus: 0.5 } } } };

for (const [name, flags] of [
  ['the session', () => policyFlags({ resources: { session: { cpus: 2 } } })],
  ['one tool', () => policyFlags(ONE_TOOL)],
  ['--limit', () => ['--limit', 'cpus=0.5']],
]) {
  test(`without a cgroup, cpus for ${name} is refused before the server starts`, async () => {
    const { status, stdout, stderr } = await withoutSystemd(['run', ...flags(), '--', 'echo', '{}']);
    assert.deepEqual([status, stdout], [2, '']);
    assert.match(stderr, /^forkfence: cannot enforce cpus without a cgroup: .*--cgroup DIR\n$/);
  });
}

for (const flag of ['--observe', '--no-probe']) {
  test(`${flag} only warns of cpus`, async () => {
    const { status, stdout, stderr } = await withoutSystemd(['exec', flag, ...policyFlags(ONE_TOOL), '--tool', 'build', '--', 'echo', 'ran']);
    assert.deepEqual([status, stdout], [0, 'ran\n']);
    assert.equal(stderr.match(/cpus/g).length, 1);
  });
}

test('unlimited cpus need no cgroup', async () => {
  const { status, stderr } = await withoutSystemd(['exec', '--limit', 'cpus=unlimited', '--tool', 't', '--', 'true']);
  assert.deepEqual([status, stderr], [0, '']);
});

test('--cgroup takes only a cgroup', async () => {
  const { status, stderr } = await forkfence(['run', '--cgroup', new Scratch().path('.'), '--', 'true']);
  assert.equal(status, 2);
  assert.match(stderr, /is not a directory of cgroup v2/);
});

test('check shows cpus and the limits of the host, which a gate says that it does not apply', async () => {
  const flags = policyFlags({ resources: { host: { processes: 4000 }, call: { cpus: 0.25 } } });
  const { stdout } = await forkfence(['check', flags[1]]);
  assert.match(stdout, /^host.*\n {2}processes +4000$/m);
  assert.match(stdout, /^ {2}cpus +0\.25$/m);

  const { stderr } = await forkfence(['exec', '--no-probe', ...flags, '--tool', 't', '--', 'true']);
  assert.match(stderr, /resources\.host .* applies only in the policy of `forkfence daemon`/);
});
