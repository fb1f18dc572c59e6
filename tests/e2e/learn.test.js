import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Scratch, Session, assertDenied, assertStopped, assertUntouched, forkfence, textOf, workload,
} from './lib/index.js';
import { callEnd, callStart, line, sessionStart, wholeCall } from './lib/log.js';

const MAKEFILE = 'program: main.o $(patsubst %.c,%.o,$(wildcard part*.c))\n\t$(CC) $^ -o $@\n';
const learn = (lines, ...flags) => forkfence(['learn', '-', ...flags], { input: lines.join('') });
const replay = (policy, lines, ...flags) =>
  forkfence(['check', new Scratch().policy(policy), '--replay', '-', ...flags], { input: lines.join('') });
/** "denied a-3" for each call that a replay lists. */
const fates = ({ stdout }) => [...stdout.matchAll(/^20\S+ (\w+) +(\S+)/gm)].map(([, fate, call]) => `${fate} ${call}`);

test('a policy learned from a real build passes that build again, and stops a fork storm', async (t) => {
  const tree = new Scratch();
  tree.write('Makefile', MAKEFILE);
  tree.write('main.c', '#include <stdio.h>\nint part3(void);\nint main(void) { printf("built %d\\n", part3()); }\n');
  for (let n = 0; n < 6; n++) tree.write(`part${n}.c`, `#include <stdlib.h>\nint part${n}(void) { return abs(${n}); }\n`);
  const build = `cd ${tree.directory} && MAKEFLAGS= CCACHE_DISABLE=1 make -s -B -j2 && ./program`;
  const watched = await Session.shell(t, { flags: ['--observe'] });
  assert.match(textOf(await watched.run(build)), /built 3/);
  await watched.close();

  const learned = await forkfence(['learn', watched.audit.path]);
  assert.deepEqual([learned.status, learned.stderr], [0, '']);
  const policy = tree.write('policy.yaml', learned.stdout);
  assert.equal((await forkfence(['check', policy, '--replay', watched.audit.path])).status, 0);

  const fenced = await Session.shell(t, { policy });
  const again = await fenced.run(build);
  assertUntouched(again);
  assert.match(textOf(again), /built 3/);
  assertStopped(await fenced.run(workload('fork 100')), 'processes');
  assertDenied(await fenced.call('other'));
  await fenced.close();
  const { call } = await fenced.audit.event('limit');
  const replayed = await forkfence(['check', policy, '--replay', fenced.audit.path]);
  assert.deepEqual([replayed.status, fates(replayed)], [1, [`stopped ${call}`, `denied ${call.replace(/2$/, '3')}`]]);
});

test('learn takes the peaks of what ran, with a margin, and says what they rest on', async () => {
  const burst = Array.from({ length: 40 }, (_, i) => wholeCall(100 + i * 2, `a-${10 + i}`, 'read') + wholeCall(100 + i * 2, `b-${10 + i}`, 'read'));
  const { stdout, stderr } = await learn([
    sessionStart(0, 'a'), sessionStart(0, 'b', { observe: false }), sessionStart(0, 'c', { mechanism: 'none' }),
    wholeCall(1, 'a-1', 'build', { peak_processes: 40, peak_memory_bytes: 2 ** 30, duration_ms: 200_000 }),
    wholeCall(2, 'a-2', 'build', { peak_processes: 500, outcome: 'stopped' }),
    callStart(3, 'a-3', 'build', { decision: 'deny', rule: 'default' }), callEnd(3, 'a-3'),
    line(3, 'process.exit', 'a', { call: null, candidates: ['a-3'] }),
    callStart(4, 'b-1', 'wipe', { decision: 'deny', rule: 'default' }),
    callStart(4, 'a-4', 'wipe', { decision: 'deny', rule: 'ceiling.default' }),
    wholeCall(5, 'c-1', 'remote'), ...burst, '{"v":1,"time":"2026-',
  ]);
  const [, build, read, remote] = stdout.split(/^ {2}"/m);

  assert.match(stderr, /^forkfence: stdin:\d+: skipped a line that is torn.*\n$/);
  assert.match(stdout, /^# Learned from 84 calls[^]*^default: deny$/m);
  assert.doesNotMatch(stdout, /wipe/);
  for (const pattern of [/processes: 60 +# peak 40 of 2 calls, in a-1/, /memory: 1536MiB /, /reply_timeout: 5m /, /threads: 33 /,
    /1 call met a rule/, /1 call got stopped/, /1 call shared processes/]) assert.match(build, pattern);
  assert.match(read, /rate_limit: 45\/minute +# peak 30 a minute, of 80 calls/);
  assert.match(remote, /No call was measured/);
  assert.match((await learn([wholeCall(0, 'a-1', 'x', { peak_processes: 40 })], '--margin', '200')).stdout, /processes: 120 /);
});

test('learn names any tool safely, keeps servers apart, and prints nothing from an empty log', async () => {
  const tools = ['a"\n  b: {}', '\x1b[2J\u2028', 'é'.repeat(100), '*'];
  const log = [sessionStart(0, 'a'), sessionStart(0, 'b', { name: 'git' }), wholeCall(0, 'b-1', 'push'),
    ...tools.map((tool, i) => wholeCall(1, `a-${i}`, tool))];
  const { stdout, stderr } = await learn(log, '--name', 'shell');
  const policy = new Scratch().write('policy.yaml', stdout);

  assert.match(stdout, /^[ -~\n]+$/);
  assert.equal(stderr, '');
  assert.deepEqual(fates(await forkfence(['check', policy, '--replay', '-'], { input: log.join('') })), ['denied b-1', 'denied a-3']);
  assert.match((await learn(log)).stderr, /several servers/);
  const empty = await learn(log, '--name', 'none');
  assert.deepEqual([empty.status, empty.stdout], [1, '']);
  assert.equal((await learn(log, '--margin', 'lots')).status, 2);
});

test("replay counts by the log's clock and in each scope, and a held call once", async () => {
  const policy = {
    tools: {
      read: { rate_limit: '2/minute' },
      deploy: { action: 'require_approval', limits: [{ counter: 'deploys', max: 1, window: 'hour' }] },
    },
  };
  const log = [
    sessionStart(0, 'a'), sessionStart(0, 'b'), sessionStart(0, 'c', { grant: 'bob' }),
    ...[[0, 'a-1'], [1, 'a-2'], [2, 'b-1'], [59.999, 'a-3'], [60, 'a-4']].map(([at, call]) => wholeCall(at, call, 'read')),
    callStart(70, 'a-5', 'deploy', { decision: 'hold' }), wholeCall(71, 'a-5', 'deploy'),
    wholeCall(72, 'b-2', 'deploy'), wholeCall(73, 'c-1', 'deploy'),
  ];
  const result = await replay(policy, log);

  assert.deepEqual([result.status, fates(result)], [1, ['denied a-3', 'held a-5', 'denied b-2', 'held c-1']]);
  assert.match(result.stdout, /a-3 read: tools.read.rate_limit\n[^]*Of 8 calls, the policy would have denied 2, stopped 0 and held 2\.\n$/);
  assert.equal((await replay({ all_tools: { action: 'require_approval' } }, log)).status, 3);
  assert.equal((await replay(policy, log, '--name', 'none')).status, 2);
});

test('replay judges usage, and names the rules and calls that the log cannot decide', async () => {
  const policy = {
    resources: { call: { processes: 10, spawn_rate: 50 }, session: { memory: '4GiB' } },
    tools: {
      build: {
        resources: { memory: '1GiB' },
        require: [{ path: 'args.target', op: 'eq', value: 'all' }],
        limits: [{ counter: 'cost', max: 0, window: 'day', increment_from: 'args.cost' }],
      },
    },
  };
  const cut = (call, max) => callStart(3, call, 'build') +
    line(3, 'limit', 'a', { call, limit: 'processes', max, action: 'kill', level: 'call' }) +
    callEnd(3, call, { outcome: 'stopped', peak_processes: max });
  const result = await replay(policy, [
    sessionStart(0, 'a'), wholeCall(1, 'a-1', 'build', { peak_processes: 10 }), wholeCall(1, 'a-2', 'build', { peak_processes: 11 }),
    wholeCall(2, 'a-3', 'build', { peak_memory_bytes: 2 ** 31 }), cut('a-4', 10), cut('a-5', 5), callStart(4, 'a-6', 'other'),
  ]);

  assert.deepEqual(fates(result), ['stopped a-2', 'stopped a-3', 'stopped a-4']);
  for (const pattern of [/a-2 build: processes limit of 10; it used 11/, /a-3 build: memory limit of 1GiB/, /it wanted over 10/,
    /1 call did not run, did not end/, /1 call got stopped in the log/, /tools.build.require.0 \(5 calls\): arguments are not logged/,
    /tools.build.limits.cost \(5 calls\)/, /spawn_rate \(6 calls\)/, /resources.session.memory:/]) assert.match(result.stdout, pattern);
});

test('learn and replay time a call until its reply, and not until its last process is gone', async () => {
  const log = [sessionStart(0, 'a'), wholeCall(1, 'a-1', 'serve', { duration_ms: 3_600_000, reply_ms: 200_000 })];
  const { stdout } = await learn(log);
  assert.match(stdout, /^ +reply_timeout: 5m +# peak 200.0s/m);
  assert.doesNotMatch(stdout, /^ +timeout:/m);

  const under = (limit) => ({ resources: { call: { reply_timeout: limit } } });
  assert.deepEqual(fates(await replay(under('5m'), log)), []);
  assert.deepEqual(fates(await replay(under('3m'), log)), ['stopped a-1']);
  const untimed = await replay(under('3m'), [sessionStart(0, 'a'), wholeCall(1, 'a-1', 'serve', { duration_ms: 3_600_000 })]);
  assert.deepEqual(fates(untimed), []);
  assert.match(untimed.stdout, /reply_timeout \(1 call\): the time of the reply is not logged/);
});

const agentStart = sessionStart(0, 'a', { name: 'claude', agent: 'claude-code' });
const withoutComments = (policy) => policy.replace(/ *#.*/g, '').split('\n').filter(Boolean);
const replayDraft = (draft, lines) => forkfence(['check', new Scratch().write('policy.yaml', draft), '--replay', '-'], { input: lines.join('') });

test("an agent's policy limits every command, lists the heavy programs, and denies none", async () => {
  const log = [
    agentStart, wholeCall(1, 'a-1', 'ls'), wholeCall(2, 'a-2', 'git', { peak_processes: 30, peak_threads: 40 }),
    wholeCall(3, 'a-3', 'make', { peak_processes: 100, peak_threads: 100, peak_memory_bytes: 2 ** 30, cpu_ms: 600_000 }),
    wholeCall(4, 'a-4', 'java', { peak_threads: 300, duration_ms: 3_600_000 }),
    wholeCall(5, 'a-5', 'storm', { peak_processes: 900, outcome: 'stopped' }),
  ];
  const { status, stdout, stderr } = await learn(log);

  assert.deepEqual([status, stderr], [0, '']);
  assert.deepEqual(withoutComments(stdout), [
    'version: "1"', 'resources:', '  call:', '    processes: 45', '    threads: 256', '    memory: 512MiB', '    cpu_time: 5m',
    'tools:', '  "java":', '    resources:', '      threads: 450',
    '  "make":', '    resources:', '      processes: 150', '      memory: 1536MiB', '      cpu_time: 15m',
  ]);
  assert.match(stdout, /call:\n +# 1 call got stopped.*\n +processes: 45 +# peak 30 of 3 calls, in a-2\n/);
  assert.deepEqual(fates(await replayDraft(stdout, [
    ...log, wholeCall(6, 'a-6', 'unseen', { peak_processes: 45 }), wholeCall(7, 'a-7', 'unseen', { peak_processes: 46 }),
    wholeCall(8, 'a-8', 'hog', { peak_memory_bytes: 600 * 2 ** 20 }),
  ])), ['stopped a-5', 'stopped a-7', 'stopped a-8']);
});

test("an agent's shell is never listed, and a log with no small command still gives limits", async () => {
  const log = [agentStart, wholeCall(1, 'a-1', 'bash', { peak_processes: 100 }), wholeCall(2, 'a-2', 'make', { peak_processes: 60 })];
  const { stdout } = await learn(log);
  assert.match(stdout, /# A call of bash set this limit.*\n +processes: 150 [^]*\ntools: {}\n$/);
  assert.equal((await replayDraft(stdout, log)).status, 0);

  const heavy = await learn([agentStart, wholeCall(1, 'a-1', 'make', { peak_processes: 60 })]);
  assert.match(heavy.stdout, /\n {4}processes: 32 +# no small command was measured\n[^]*"make":\n +resources:\n +processes: 90 /);
});

test("the calls of an agent's servers stay out of its policy, and --name learns theirs", async () => {
  const log = [
    sessionStart(0, 's'), agentStart, callStart(1, 's-1', 'make'), wholeCall(2, 'a-1', 'make'),
    callEnd(3, 's-1', { peak_processes: 100 }), wholeCall(4, 's-2', 'make', { peak_processes: 200 }),
  ];
  const agent = await learn(log);
  assert.match(agent.stdout, /^# Learned from 1 call,[^]*\n {4}processes: 32 [^]*\ntools: {}\n$/);
  assert.match(agent.stderr, /^forkfence: the policy is for an agent, so the calls of servers were left out: 2; .*\n$/);
  assert.match((await learn(log, '--name', 'shell')).stdout, /^default: deny$[^]*processes: 300 /m);
});

test('learn limits the bytes written by the calls that were counted, and replay judges only those', async () => {
  const log = [
    sessionStart(0, 'a'), wholeCall(1, 'a-1', 'build'), wholeCall(2, 'a-2', 'build', { peak_disk_write_bytes: 2 ** 30 }),
    wholeCall(3, 'a-3', 'build', { peak_disk_write_bytes: 5 }), wholeCall(4, 'a-4', 'read', { peak_disk_write_bytes: 0 }),
    wholeCall(5, 'a-5', 'remote', { peak_disk_write_bytes: null }),
  ];
  const { stdout } = await learn(log);
  const [, build, read, remote] = stdout.split(/^ {2}"/m);
  assert.match(build, /processes: 9 +# peak 1 of 3 calls[^]*disk_writes: 1536MiB +# peak 1024.0MiB of 2 calls, in a-2\n/);
  assert.match(read, /disk_writes: 256MiB +# peak 0.0MiB of 1 call\n/);
  assert.doesNotMatch(remote, /disk_writes/);
  assert.equal((await replayDraft(stdout, log)).status, 0);

  const under = (limit) => replay({ resources: { call: { disk_writes: limit }, session: { disk_free: '5%' } } }, log);
  assert.deepEqual(fates(await under('1GiB')), []);
  const result = await under('1023MiB');
  assert.deepEqual(fates(result), ['stopped a-2']);
  for (const pattern of [/a-2 build: disk_writes limit of 1023MiB; it used 1024.0MiB\n/,
    /a call's disk_writes \(2 calls\): the bytes written are not logged\n/, /resources.session.disk_free: free space is not logged\n/])
    assert.match(result.stdout, pattern);
});

test("an agent's policy limits the bytes that any command writes, and lists a program that writes more", async () => {
  const log = [agentStart, wholeCall(1, 'a-1', 'ls', { peak_disk_write_bytes: 0 }), wholeCall(2, 'a-2', 'cargo', { peak_disk_write_bytes: 2 ** 32 })];
  const { stdout } = await learn(log);
  assert.deepEqual(withoutComments(stdout).slice(-5), ['    disk_writes: 2GiB', 'tools:', '  "cargo":', '    resources:', '      disk_writes: 6GiB']);
  assert.deepEqual(fates(await replayDraft(stdout, [...log, wholeCall(3, 'a-3', 'dd', { peak_disk_write_bytes: 2 ** 32 })])), ['stopped a-3']);
});

test('learn and replay leave the time that a call was paused out of its timeouts', async () => {
  const waits = { waited_ms: 900_000, paused_ms: 500_000, reply_paused_ms: 100_000 };
  const log = [sessionStart(0, 'a'), wholeCall(1, 'a-1', 'build', { duration_ms: 800_000, reply_ms: 300_000, ...waits })];
  assert.match((await learn(log)).stdout, /^ +reply_timeout: 5m +# peak 200.0s/m);

  const under = async (call) => fates(await replay({ resources: { call } }, log));
  assert.deepEqual(await under({ reply_timeout: '200s', timeout: '300s' }), []);
  assert.deepEqual(await under({ reply_timeout: '199s' }), ['stopped a-1']);
  assert.deepEqual(await under({ timeout: '299s' }), ['stopped a-1']);
});
