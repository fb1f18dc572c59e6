// The release's gates and pinned sessions, under this build's daemon.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { STOPPED, fence } from '../e2e/lib/agent.js';
import { openWatched } from '../e2e/lib/dashboard.js';
import {
  Cloud, Daemon, FORKFENCE, LOADED, NOBODY, Process, Scratch, WRITER, assertDenied, assertProbeEmpty, assertStopped, assertUntouched,
  callLimits, forAnyone, notesOf, reported, runToEnd, shellQuote, waitFor, workloadArgv,
} from '../e2e/lib/index.js';
import { RELEASED, cloudPolicy } from './lib/release.js';

const OLD_GATE = { program: RELEASED, uid: NOBODY };
const heldCall = (daemon) =>
  waitFor('a held call', async () => JSON.parse((await daemon.command(['approvals', '--json'])).stdout).approvals[0]);

for (const signal of ['SIGTERM', 'SIGKILL']) {
  test(`live sessions go on under their limits after an upgrade by ${signal}`, async (t) => {
    const daemon = await Daemon.open(t, { program: RELEASED, policy: { tools: { banned: { action: 'deny' } } } });
    const tools = { counted: { rate_limit: '2/hour' }, risky: { action: 'require_approval' } };
    const open = (call) => daemon.session({ ...OLD_GATE, policy: { tools, resources: { call } } });
    const sessions = await Promise.all([{ processes: 10 }, { processes: 10 }, { memory: '64MiB' }, { processes: 10, on_limit: 'refuse' }].map(open));
    const [innocent, forking, growing, refusing] = sessions;
    const ids = async () => (await daemon.list()).map(({ id }) => id).sort();
    const before = await ids();

    assertUntouched(await innocent.call('counted'));
    await innocent.background('escape', { ready: 'job' });
    const job = await Process.announced(innocent.scratch, 'job');
    const execs = daemon.audit.events('process.exec').length;
    const calm = innocent.work('fork 5', { after: 'go' });
    const forks = forking.work('fork 50', { after: 'go', until: 'never' });
    const grows = growing.work('allocate 512', { after: 'go' });
    const refused = refusing.work('fork 50', { after: 'go', ready: 'peak', until: 'done', report: 'report' });
    await waitFor('the four jobs', () => daemon.audit.events('process.exec').length >= execs + 4);
    const held = innocent.call('risky');
    await heldCall(daemon);

    // Two calls reach their limits while no daemon runs, and one under the new daemon.
    await daemon.stop(signal);
    for (const session of [growing, refusing]) session.scratch.write('go');
    await Process.announced(refusing.scratch, 'peak');
    await daemon.restart(signal, FORKFENCE);
    assert.match(daemon.stderr, /4 sessions adopted/);
    for (const session of [innocent, forking]) session.scratch.write('go');
    refusing.scratch.write('done');

    assertUntouched(await calm);
    assertStopped(await forks, 'processes');
    assertStopped(await grows, 'memory');
    assert.match(notesOf(await refused).join(), /limit of 10 processes/);
    assert.equal(reported(refusing.scratch.read('report'), 'ran'), 9);
    for (const [limit, action] of [['processes', 'kill'], ['memory', 'kill'], ['processes', 'refuse']])
      await daemon.audit.event('limit', { limit, action });
    await daemon.command(['approve', (await heldCall(daemon)).id]);
    assertUntouched(await held);

    assertUntouched(await innocent.call('counted'));
    assertDenied(await innocent.call('counted'), /rate limit/);
    assertDenied(await innocent.call('banned'), /ceiling/);
    assertUntouched(await forking.work('fork 5'));
    assertStopped(await forking.work('fork 50', { until: 'never' }), 'processes');
    assert.deepEqual(await ids(), before);
    assert.ok(job.alive);

    await Promise.all(sessions.map((session) => session.close()));
    await job.gone();
    await assertProbeEmpty(daemon);
  });
}

test("the release's gate takes a ceiling with the host's rules, and its session moves under its user", async (t) => {
  const tools = { banned: { action: 'deny' } };
  const daemon = await Daemon.open(t, { program: RELEASED, policy: { tools } });
  const early = await daemon.session(OLD_GATE);
  await early.background('fork 5', { ready: 'held', until: 'done' });
  await Process.announced(early.scratch, 'held');

  const ceiling = (processes) => ({
    tools,
    resources: { call: { processes: 3 }, user: { processes: 100 } },
    fence: [{ program: early.scratch.path('absent') }],
    overrides: [{ users: NOBODY, resources: { call: { processes: 40 }, user: { processes } } }],
  });
  daemon.scratch.policy(ceiling(20));
  await daemon.restart('SIGTERM', FORKFENCE);
  const late = await daemon.session(OLD_GATE);
  for (const session of [early, late]) assertDenied(await session.call('banned'), /ceiling/);
  // The two servers and the early session's job have 8 of the 20.
  assertUntouched(await late.work('fork 11'));
  assertStopped(await late.work('fork 12', { until: 'never' }), 'their limit of 20 processes');

  await daemon.reload({ ...ceiling(30), hide: ['hidden'] });
  for (const session of [early, late]) {
    await waitFor('the new ceiling', async () => (await session.call('hidden')).isError);
    assertUntouched(await session.work('fork 12'));
  }
  await Promise.all([early, late].map((session) => session.close()));
  await assertProbeEmpty(daemon);
});

test('pages that were shared at a fork before an upgrade still count when their owner exits after it', async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED });
  const script = `
import os, sys, time
def wait(name):
    deadline = time.monotonic() + 60
    while not os.path.exists(sys.argv[1] + '/' + name) and time.monotonic() < deadline: time.sleep(0.05)
pages = b'x' * (100 << 20)
for _ in range(3):
    if not os.fork():
        wait('done')
        os._exit(0)
open(sys.argv[1] + '/forked', 'w')
wait('go')`;
  async function start(more, until) {
    const session = await daemon.session({ program: RELEASED, ...callLimits({ memory: '160MiB' }) });
    const { scratch } = session;
    const commands = [['python3', '-c', script, scratch.directory], workloadArgv(`allocate ${more}`, scratch, { until })];
    const result = session.steps('work', [{ run: ['sh', '-c', `${shellQuote(commands[0])} >/dev/null 2>&1; ${shellQuote(commands[1])}`] }]);
    await scratch.until('forked');
    return { session, result };
  }
  const [over, under] = [await start(100, 'never'), await start(20, 'go')];

  await daemon.restart('SIGTERM', FORKFENCE);
  for (const { session } of [over, under]) session.scratch.write('go');
  assertStopped(await over.result, 'memory');
  assertUntouched(await under.result);
  await Promise.all([over, under].map(({ session }) => session.close()));
  await assertProbeEmpty(daemon);
});

test("a call's timeout, and a session's sandbox, outlast an upgrade", async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t, { program: RELEASED });
  const creator = await daemon.session({ program: RELEASED, server: cloud.server, policy: cloudPolicy({ on_session_end: 'destroy' }) });
  const slow = await daemon.session({ ...OLD_GATE, ...callLimits({ timeout: '3s' }) });
  assertUntouched(await creator.call('cloud_sandbox_create'));
  const result = slow.work('idle', { ready: 'job', until: 'never' });
  const job = await Process.announced(slow.scratch, 'job');

  await daemon.restart('SIGKILL', FORKFENCE);
  assertStopped(await result, 'timeout');
  await job.gone();
  assertUntouched(await creator.call('cloud_sandbox_create'));
  assert.equal(cloud.live.size, 2);
  await creator.close();
  await cloud.empty();
});

test("the release's gate opens new sessions on this daemon, and its commands work there", async (t) => {
  const daemon = await openWatched(t, { policy: { tools: { banned: { action: 'deny' } } } });
  const command = (name, ...args) => runToEnd([RELEASED, name, '--socket', daemon.socket, ...args]);
  const session = await daemon.session({ ...OLD_GATE, ...callLimits({ processes: 10 }) });

  await session.client.listTools();
  assertUntouched(await session.work('fork 5'));
  assertStopped(await session.work('fork 50', { until: 'never' }), 'processes');
  assertDenied(await session.call('banned'), /ceiling/);
  await session.background('escape', { ready: 'job' });
  const job = await Process.announced(session.scratch, 'job');

  const exec = await command('exec', '--limit', 'processes=10', '--tool', 'work', '--', ...forAnyone(workloadArgv('fork 50', new Scratch(), { until: 'never' })));
  assert.match(exec.stderr, /stopped work: .* 10 processes/);
  for (const name of ['ps', 'events', 'sandboxes', 'approvals', 'dashboard']) {
    const { status, stderr } = await command(name);
    assert.equal(status, 0, `${name}: ${stderr}`);
  }
  assert.equal((await command('kill', daemon.audit.events('session.start')[0].session)).status, 0);
  await job.gone();
});

test("an agent goes on after an upgrade: its running commands keep their limits, and new ones follow their programs", async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED });
  const { args, env, scratch } = fence({ daemon });
  const script = `
    big -w go -r large fork 50 & workload -w go -u never fork 50 & workload -u upgraded idle; wait
    sh -c 'true; big -r followed fork 50'; sh -c 'workload -u never fork 50; echo big'; exit 0`;
  const ended = runToEnd([RELEASED, ...args, 'bash', '--norc', '-c', script], { env, cwd: scratch.directory });
  await waitFor('three calls', () => daemon.audit.events('call.start').length === 3);
  const oldPrograms = daemon.process.programIds();
  await daemon.restart('SIGTERM', FORKFENCE);
  // The kernel detaches these in the background. Until then they see a fork first, and begin its job in their way.
  for (const id of oldPrograms) await waitFor(`program ${id} to go`, async () => (await runToEnd([LOADED, id])).status === 1);
  await waitFor('the gate', async () => (await daemon.list())[0].state === 'open');
  for (const name of ['go', 'upgraded']) scratch.write(name);

  const { stderr } = await ended;
  assert.equal(stderr.match(new RegExp(STOPPED, 'g')).length, 2);
  assert.deepEqual([scratch.has('large'), scratch.has('followed')], [true, true], stderr);
  await daemon.idle();
  assert.deepEqual(daemon.audit.events('call.end').map(({ outcome }) => outcome).sort(), ['ok', 'ok', 'ok', 'stopped', 'stopped']);
  await assertProbeEmpty(daemon);
});

test("this build's hook says nothing to the release's daemon", async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED });
  const answer = await runToEnd([FORKFENCE, 'hook', 'claude', '--socket', daemon.socket], { input: '{}' });
  assert.deepEqual(answer, { status: 0, signal: null, stdout: '', stderr: '' });
});

test("under the release's daemon, this build's gate denies a create whose limits that daemon would ignore", async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t, { program: RELEASED });
  const open = (limits) => daemon.session({ program: FORKFENCE, server: cloud.server, policy: cloudPolicy(limits) });
  assertUntouched(await (await open({ ttl: '1h' })).call('cloud_sandbox_create'));
  assertDenied(await (await open({ idle_ttl: '1h' })).call('cloud_sandbox_create'), /daemon is too old to enforce sandboxes.vm/);
});

test("under the release's daemon, this build's gate runs nothing with a key that that daemon would ignore", async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED });
  for (const [flag, limit] of [['--session-limit', 'on_limit=wait'], ['--session-limit', 'max_wait=1m'], ['--limit', 'disk_writes=1GiB']]) {
    const { status, stdout, stderr } = await runToEnd([FORKFENCE, 'exec', '--socket', daemon.socket, flag, limit, '--tool', 'work', '--', 'echo', 'ran']);
    assert.deepEqual([status, stdout], [2, '']);
    assert.equal(stderr.split('\n')[0],
      `forkfence: the host's daemon is too old to enforce this session's "${limit.split('=')[0]}"; an administrator must restart it`);
  }
});

test("a running gate of the release is held to a ceiling's limits on disks, which it could not read", async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED, policy: {} });
  const session = await daemon.session(OLD_GATE);
  await daemon.restart('SIGTERM', FORKFENCE);
  await daemon.reload({
    resources: { host: { disk_writes: '1TiB/hour' }, session: { disk_free: '1MiB' } },
    tools: { work: { resources: { disk_writes: '8MiB' } }, banned: { action: 'deny' } },
  });
  await waitFor('the gate to have the ceiling', async () => (await session.call('banned')).isError);
  assertStopped(await session.launch([WRITER, 'write', '100', session.scratch.path('file')]), 'disk_writes limit of 8MiB');
  assertUntouched(await session.work('fork 2'));
});

test("the release's daemon refuses a new gate whose calls have disk_writes, before the server starts", async (t) => {
  const daemon = await Daemon.open(t, { program: RELEASED });
  const started = daemon.scratch.path('started');
  const { status, stderr } = await runToEnd([FORKFENCE, 'run', '--socket', daemon.socket, '--limit', 'disk_writes=1GiB', '--', 'touch', started]);
  assert.match(stderr, /too old to enforce this session's "disk_writes"/);
  assert.deepEqual([status, daemon.scratch.has('started')], [2, false]);
});
