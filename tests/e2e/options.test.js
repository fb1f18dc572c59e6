import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Process, Scratch, Session, assertDenied, assertStopped, assertUntouched, forkfence, reported, waitFor, workload,
} from './lib/index.js';

test('--limit sets the limits of every call with no file', async (t) => {
  const session = await Session.shell(t, { flags: ['--limit', 'processes=11,memory=64Mi'] });
  assertUntouched(await session.run(workload('fork 10')));
  assertStopped(await session.run(workload('fork 50')), 'processes');
  assertStopped(await session.run(workload('allocate 256')), 'memory');
});

test('--observe logs a denial and forwards the call', async (t) => {
  const policy = { default: 'deny', tools: { work: { rate_limit: '1/minute' } } };
  const session = await Session.open(t, { policy, flags: ['--observe'] });
  for (const tool of ['work', 'work', 'unlisted']) assertUntouched(await session.call(tool));
  await session.close();
  assert.equal(session.receivedCalls().length, 3);
  assert.deepEqual(session.audit.events('call.start').map(({ decision }) => decision), ['allow', 'deny', 'deny']);
});

test('--observe logs each limit that is passed and kills nothing', async (t) => {
  const flags = ['--observe', '--limit', 'processes=11,memory=64Mi,timeout=0.5'];
  const session = await Session.shell(t, { flags });
  for (const [command, limit, key, value] of [
    [workload('fork 50'), 'processes', 'ran', 50],
    [workload('allocate 100'), 'memory', 'mib', 100],
    ['sleep 1; echo slept=1', 'timeout', 'slept', 1],
  ]) {
    const result = await session.run(command);
    assert.ok(!result.isError);
    assert.equal(reported(result, key), value);
    assert.notEqual((await session.audit.event('limit', { limit })).action, 'kill');
  }
});

test('--observe says once that nothing will be logged, if nothing will', async () => {
  const audit = ['--audit', new Scratch().path('audit.jsonl')];
  for (const [flags, notices] of [[['--observe'], 1], [['--observe', ...audit], 0], [['--observe', '--dashboard', '0'], 0], [[], 0]]) {
    const { status, stderr } = await forkfence(['exec', '--no-probe', '--tool', 'work', ...flags, '--', 'true']);
    assert.equal(status, 0, stderr);
    assert.equal(stderr.match(/--observe: nothing will be logged.*--audit FILE/g)?.length ?? 0, notices, flags.join(' '));
  }
});

test('--observe kills nothing at the end of the session', async (t) => {
  const session = await Session.shell(t, { flags: ['--observe'] });
  await session.run(workload('escape', session.scratch, { ready: 'left' }));
  const left = await Process.announced(session.scratch, 'left');
  t.after(() => left.kill());
  await session.close();
  await session.audit.event('session.end');
  assert.ok(left.alive);
});

test('--no-probe applies the call rules', async (t) => {
  const policy = { default: 'deny', tools: { work: { rate_limit: '2/minute' } } };
  const session = await Session.open(t, { policy, flags: ['--no-probe'] });
  assertUntouched(await session.call('work'));
  assertUntouched(await session.call('work'));
  assertDenied(await session.call('work'));
  assertDenied(await session.call('unlisted'));
  assert.equal(session.receivedCalls().length, 2);
});

test('--no-probe says that resource limits are not enforced', async (t) => {
  const session = await Session.shell(t, { policy: { resources: { call: { processes: 11 } } }, flags: ['--no-probe'] });
  assert.equal(reported(await session.run(workload('fork 50')), 'ran'), 50);
  await waitFor('a warning', () => /^forkfence: .*not (be )?enforced/m.test(session.stderr));
});

for (const [name, flags, cause] of [
  ['an unknown option', () => ['--polcy', 'x'], /--polcy/],
  ['an unknown limit', () => ['--limit', 'proceses=3'], /proceses/],
  ['a limit that is no size', () => ['--limit', 'memory=lots'], /lots/],
  ['a missing policy', (scratch) => ['--policy', scratch.path('absent.json')], /absent\.json/],
  [
    'a bad policy',
    (scratch) => ['--policy', scratch.write('bad.json', '{\n"version": "1",\n"resorces": {}\n}')],
    /bad\.json:3\b.*resorces/,
  ],
]) {
  test(`${name} exits 2 with the cause before the server starts`, async () => {
    const scratch = new Scratch();
    const result = await forkfence(['run', ...flags(scratch), '--', 'touch', scratch.path('started')]);
    assert.deepEqual([result.status, result.stdout], [2, '']);
    assert.match(result.stderr, cause);
    assert.ok(!scratch.has('started'));
  });
}

test('--help lists the commands and --version gives the version', async () => {
  const help = await forkfence(['--help']);
  assert.equal(help.status, 0);
  for (const command of ['run', 'exec', 'check']) assert.match(help.stdout, new RegExp(`\\b${command}\\b`));
  assert.match((await forkfence(['--version'])).stdout, /^forkfence \d+\.\d+\.\d+\n/);
});
