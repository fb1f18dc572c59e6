import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Audit, Process, Scratch, forkfence, reported, workload, workloadArgv } from './lib/index.js';

const exec = (flags, command, options) => forkfence(['exec', ...flags, '--tool', 'shell', '--', ...command], options);

test('exec passes input, output and exit status through', async () => {
  const result = await exec([], ['sh', '-c', 'cat; echo warning >&2; exit 3'], { input: 'not JSON\n' });
  assert.deepEqual(result, { status: 3, signal: null, stdout: 'not JSON\n', stderr: 'warning\n' });
});

test('exec counts the command itself as the first process', async () => {
  const result = await exec(['--limit', 'processes=11,on_limit=refuse'], workloadArgv('fork 50'));
  assert.equal(reported(result.stdout, 'ran'), 10);
  assert.equal(result.status, 0);
});

for (const [limit, value, mode] of [
  ['processes', '11', 'fork 50'],
  ['memory', '128Mi', 'allocate 1024'],
  ['cpu_time', '0.2', 'burn 10000'],
  ['timeout', '0.2', 'idle'],
]) {
  test(`exec stops a command at ${limit} and says so on stderr`, async () => {
    const result = await exec(['--limit', `${limit}=${value}`], workloadArgv(mode, new Scratch(), { until: 'never' }));
    assert.notEqual(result.status, 0);
    assert.match(result.stderr, new RegExp(`^forkfence: stopped shell.*${limit}`, 'm'));
    assert.doesNotMatch(result.stdout, /forkfence/);
  });
}

test("exec applies the named tool's resources and logs one call", async () => {
  const scratch = new Scratch();
  const audit = new Audit(scratch.path('audit.jsonl'));
  const policy = scratch.policy({ tools: { shell: { resources: { processes: 5 } } } });
  await exec(['--policy', policy, '--audit', audit.path], workloadArgv('fork 50'));

  const [start, ...others] = audit.events('call.start');
  assert.deepEqual([start.tool, others], ['shell', []]);
  assert.equal(audit.events('limit', { call: start.call })[0].max, 5);
  assert.equal(audit.events('call.end', { call: start.call }).length, 1);
});

test('exec does not start the command of a denied tool', async () => {
  const scratch = new Scratch();
  const policy = scratch.policy({ tools: { shell: { action: 'deny', reason: 'No shells here.' } } });
  const result = await exec(['--policy', policy], ['touch', scratch.path('ran')]);
  assert.notEqual(result.status, 0);
  assert.match(result.stderr, /policy violation.*No shells here/);
  assert.ok(!scratch.has('ran'));
});

test('exec leaves nothing behind', async () => {
  const scratch = new Scratch();
  // The pipe keeps the command waiting until the fugitive has announced itself and let go of it.
  const result = await exec([], ['sh', '-c', `${workload('escape', scratch, { ready: 'escape' })} | cat`]);
  assert.equal(result.status, 0);
  assert.ok(!(await Process.announced(scratch, 'escape')).alive);
});

test('exec names a command that does not exist', async () => {
  const result = await exec([], ['no-such-program']);
  assert.equal(result.status, 127);
  assert.match(result.stderr, /no-such-program/);
});
