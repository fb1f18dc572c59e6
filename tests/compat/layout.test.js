// An upgrade from a daemon whose pinned maps this build cannot adopt.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { stdioServer } from '../e2e/lib/attach.js';
import {
  Daemon, FIXTURE_SERVER, FORKFENCE, NOBODY, Process, Scratch, Session, assertProbeEmpty, assertStopped, assertUntouched,
  callLimits, forAnyone, notesOf, reported, runToEnd, shellQuote, startUpstream, textOf, waitFor, workloadArgv,
} from '../e2e/lib/index.js';
import { Programs } from '../e2e/lib/rules.js';
import { RELEASED, RELEASE_TREE, publish } from './lib/release.js';

const MOVED = publish(`${RELEASE_TREE}.moved/build/forkfence`);
const OLD_GATE = { program: RELEASED, uid: NOBODY };

const openOld = (t) => Daemon.open(t, { program: MOVED });
const oldPins = (daemon) => daemon.stderr.match(/the probe in (\S+) has another layout/)[1];

/** Its name begins with the CRC-32 of the state's path, which gzip puts in its trailer. */
function pinDirectory(daemon) {
  const parent = join(daemon.mounts()[0] ?? '/sys/fs/bpf', 'forkfence');
  const checksum = gzipSync(realpathSync(daemon.scratch.path('state'))).subarray(-8, -4).reverse().toString('hex');
  return join(parent, readdirSync(parent).find((name) => name.startsWith(checksum)));
}

async function upgrade(daemon, signal = 'SIGTERM') {
  await daemon.restart(signal, FORKFENCE);
  return oldPins(daemon);
}

async function assertDrained(daemon, pins) {
  await waitFor('the old probe to be unloaded', () => !existsSync(pins));
  await daemon.idle();
  await assertProbeEmpty(daemon);
}

async function startJob(session, name = 'job') {
  await session.background('escape', { ready: name });
  return Process.announced(session.scratch, name);
}

for (const signal of ['SIGTERM', 'SIGKILL']) {
  test(`after ${signal}, new sessions are served, and old calls finish under their limits and are told`, async (t) => {
    const daemon = await openOld(t);
    const open = (call) => daemon.session({ ...OLD_GATE, ...callLimits(call) });
    const sessions = await Promise.all([{ processes: 10 }, { processes: 10 }, { memory: '64MiB' }, { processes: 10, on_limit: 'refuse' }].map(open));
    const [innocent, forking, growing, refusing] = sessions;
    const job = await startJob(innocent);
    const execs = daemon.audit.events('process.exec').length;
    const calm = innocent.work('fork 5', { after: 'go' });
    const forks = forking.work('fork 50', { after: 'go', until: 'never' });
    const grows = growing.work('allocate 512', { after: 'go' });
    const refused = refusing.work('fork 50', { after: 'go' });
    await waitFor('the four jobs', () => daemon.audit.events('process.exec').length >= execs + 4);

    const pins = await upgrade(daemon, signal);
    assert.match(daemon.stderr, /resources.host apart from the rest; not enforced for them: cpu_time/);
    const fresh = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 10 }) });
    assertUntouched(await fresh.work('fork 5'));
    assertStopped(await fresh.work('fork 50', { until: 'never' }), 'processes');
    await fresh.close();

    // A further restart in the middle of the drain loses nothing.
    await daemon.restart(signal);
    assert.equal(oldPins(daemon), pins);
    for (const session of sessions) session.scratch.write('go');
    assertUntouched(await calm);
    assertStopped(await forks, 'limit of 10 processes');
    assertStopped(await grows, 'memory limit of 64MiB');
    assert.match(notesOf(await refused).join(), /refused .* limit of 10 processes/);
    assert.equal(reported(await refused, 'ran'), 9);
    await daemon.audit.event('limit', { limit: 'memory', action: 'kill', max: 64 * 2 ** 20 });
    await daemon.audit.event('limit', { limit: 'processes', action: 'refuse', max: 10 });
    await waitFor('the stopped processes to go', () => forking.gate.descendants().filter(({ alive }) => alive).length === 1);

    const received = innocent.receivedCalls().length;
    const next = await innocent.call('work');
    assert.equal(next.isError, true);
    assert.match(textOf(next), /^forkfence: refused work: the daemon was upgraded.* restart this MCP server/);
    assert.equal(innocent.receivedCalls().length, received);
    await waitFor('a word on stderr', () => /the daemon was upgraded.* not enforced until then: cpu_time/.test(innocent.stderr));
    assert.ok(job.alive && existsSync(pins));

    await Promise.all(sessions.map((session) => session.close()));
    assert.ok(!job.alive);
    await assertDrained(daemon, pins);
    const ids = (kind) => daemon.audit.events(kind).map((event) => event.call ?? event.session).sort();
    assert.deepEqual(ids('session.end'), ids('session.start'));
    assert.equal(daemon.audit.events('call.end', { outcome: 'stopped' }).length, 3);
  });
}

test('a timeout and a cancellation still end an old call, and a call hears that its cpu_time does not hold', async (t) => {
  const daemon = await openOld(t);
  const open = (call) => daemon.session({ ...OLD_GATE, ...callLimits(call) });
  const [timed, cancelled, counted] = await Promise.all([{ timeout: '3s' }, {}, { cpu_time: '1m' }].map(open));
  const controller = new AbortController();
  const late = timed.work('idle', { ready: 'job', until: 'never' });
  const aborted = assert.rejects(cancelled.work('idle', { ready: 'job', until: 'never' }, { signal: controller.signal }));
  const noted = counted.work('idle', { ready: 'job', until: 'done' });
  const jobs = await Promise.all([timed, cancelled, counted].map(({ scratch }) => Process.announced(scratch, 'job')));

  await upgrade(daemon);
  assertStopped(await late, 'timeout');
  await jobs[0].gone();
  assert.ok(jobs[1].alive);
  controller.abort();
  await aborted;
  await jobs[1].gone();
  counted.scratch.write('done');
  assert.match(notesOf(await noted).join(), /no longer enforces its cpu_time/);
});

test('a job that overlapping calls share is told of at its limit, and ends with its session', async (t) => {
  const daemon = await openOld(t);
  const session = await daemon.session({ ...OLD_GATE, ...callLimits({ processes: 10 }) });
  const { scratch } = session;
  const run = (mode, files) => [{ touch: scratch.path(mode) }, { until: scratch.path('go') }, { run: forAnyone(workloadArgv(mode, scratch, files)) }];
  const forks = session.steps('work', run('fork 50', { until: 'never' }));
  session.steps('work', run('idle', { ready: 'job', until: 'never' })).catch(() => {});
  await Promise.all(['fork 50', 'idle'].map((name) => scratch.until(name)));

  const pins = await upgrade(daemon);
  scratch.write('go');
  assert.match(notesOf(await forks).join(), /stopped .* limit of 10 processes/);
  const job = await Process.announced(scratch, 'job');
  assert.ok(job.alive);
  await session.close();
  await job.gone();
  await assertDrained(daemon, pins);
});

test("a dead gate's processes are ended, and kept ones stay fenced until an operator ends them", async (t) => {
  const daemon = await openOld(t);
  const orphan = await daemon.session(OLD_GATE);
  const keeper = await daemon.session({ ...OLD_GATE, ...callLimits({ on_session_end: 'keep' }) });
  const [doomed, kept] = [await startJob(orphan), await startJob(keeper)];
  await daemon.stop('SIGKILL');
  orphan.gate.kill();
  await orphan.gate.gone();

  const pins = await upgrade(daemon);
  await doomed.gone();
  await keeper.close();
  const { session } = await daemon.audit.event('session.end', { kept: 1 });
  await daemon.restart('SIGTERM');
  assert.deepEqual((await daemon.list()).map(({ id, state }) => [id, state]), [[session, 'ended']]);
  assert.ok(kept.alive && existsSync(pins));

  assert.equal((await daemon.command(['kill', session])).status, 0);
  await kept.gone();
  await assertDrained(daemon, pins);
});

test('a process under the old probe still counts as fenced, and may stop nothing', async (t) => {
  const daemon = await openOld(t);
  const session = await daemon.session(OLD_GATE);
  const [{ id }] = await daemon.list();
  const kill = shellQuote(forAnyone([FORKFENCE, 'kill', '--socket', daemon.socket, id]));
  const { scratch } = session;
  const result = session.steps('work', [{ touch: scratch.path('up') }, { until: scratch.path('go') }, { run: ['sh', '-c', `${kill} 2>&1`] }]);
  await scratch.until('up');

  await upgrade(daemon);
  scratch.write('go');
  assert.match(textOf(await result), /a fenced process may not stop anything/);
});

test('a session whose server runs elsewhere goes on, and the old probe is unloaded at once', async (t) => {
  const daemon = await openOld(t);
  const upstream = await startUpstream(t);
  const policy = new Scratch().policy({ tools: { echo: { rate_limit: '2/hour' } } });
  const server = [RELEASED, 'run', '--socket', daemon.socket, '--policy', policy, '--upstream', upstream.url('/mcp')];
  const session = await Session.open(t, { direct: true, server });
  assertUntouched(await session.call('echo'));

  assert.ok(!existsSync(await upgrade(daemon)));
  assertUntouched(await session.call('echo'));
  assert.match(textOf(await session.call('echo')), /rate limit/);
  await session.close();
});

test('an agent goes on under its limits, and its user is told', async (t) => {
  const daemon = await openOld(t);
  const scratch = new Scratch();
  const command = (mode, files) => shellQuote(workloadArgv(mode, scratch, files));
  const script = `${command('idle', { ready: 'up', until: 'go' })}; ${command('fork 5')}; ${command('fork 50', { until: 'never' })}; echo status=$?`;
  const ended = runToEnd([RELEASED, 'agent', '--socket', daemon.socket, '--limit', 'processes=10', '--', 'sh', '-c', script]);
  await Process.announced(scratch, 'up');

  const pins = await upgrade(daemon);
  await waitFor('the gate to be back', async () => (await daemon.list())[0].state === 'open');
  scratch.write('go');
  const { stdout, stderr } = await ended;
  assert.match(stdout, /^ran=5$/m);
  assert.equal(reported(stdout, 'status'), 137);
  assert.match(stderr, /Restart the agent/);
  assert.match(stderr, /stopped .* limit of 10 processes/);
  await assertDrained(daemon, pins);
});

test('a server that was already running is let go unharmed', async (t) => {
  const daemon = await openOld(t);
  const { server, call, start } = await stdioServer(t);
  const job = await start('older', 'idle');
  const attached = runToEnd([RELEASED, 'attach', '--socket', daemon.socket, String(server.pid)]);
  await daemon.audit.event('process.found');
  await waitFor('the tap', async () => (await call('work', []), daemon.audit.events('call.start').length));

  const pins = await upgrade(daemon, 'SIGKILL');
  await attached;
  await assertDrained(daemon, pins);
  assert.ok(server.alive && job.alive);
});

test("each call that loses forks at its session's limit is told", async (t) => {
  const daemon = await openOld(t);
  const session = await daemon.session({ ...OLD_GATE, policy: { resources: { session: { processes: 20 } } } });
  const results = [];
  for (const name of ['first', 'second']) {
    const execs = daemon.audit.events('process.exec').length;
    results.push([name, session.work('fork 50', { after: name })]);
    await waitFor('the job', () => daemon.audit.events('process.exec').length > execs);
  }

  await upgrade(daemon);
  for (const [name, result] of results) {
    session.scratch.write(name);
    assert.match(notesOf(await result).join(), /refused .* limit of 20 processes/, name);
  }
  await daemon.audit.event('limit', { limit: 'processes', action: 'refuse', max: 20 });
});

test('pins that cannot be read do not stop the daemon: their sessions end, and say so', async (t) => {
  const daemon = await openOld(t);
  const session = await daemon.session(OLD_GATE);
  const job = await startJob(session);
  const pins = pinDirectory(daemon);
  await daemon.stop('SIGKILL');
  rmSync(join(pins, 'memos'));

  const moved = await upgrade(daemon);
  assert.match(daemon.stderr, /its maps cannot be read, so its sessions end/);
  await session.gate.gone(30_000);
  assert.match(session.stderr, /the session did not survive/);
  assert.ok(!job.alive);
  await assertDrained(daemon, moved);
  assertUntouched(await (await daemon.session()).work('fork 5'));
});

test("a later build can drain this build's probe, and gives a dead gate's server its shutdown_grace", async (t) => {
  const daemon = await Daemon.open(t);
  const limited = await daemon.session(callLimits({ processes: 10 }));
  const forks = limited.work('fork 50', { after: 'go', until: 'never' });
  await daemon.audit.event('process.exec', { evidence: 'match' });
  const scratch = new Scratch();
  const script = `cd "$0"; trap ': >terminated; exit 9' TERM; "$@"; sleep 3; : >saved`;
  const server = ['sh', '-c', script, scratch.directory, ...FIXTURE_SERVER];
  const saving = await daemon.rawSession({ server, flags: ['--session-limit', 'shutdown_grace=1h'] });
  const own = pinDirectory(daemon);
  await daemon.stop();
  renameSync(own, `${own}_old_1`);

  const pins = await upgrade(daemon);
  limited.scratch.write('go');
  assertStopped(await forks, 'limit of 10 processes');
  await limited.close();
  saving.gate.kill();
  await assertDrained(daemon, pins);
  assert.deepEqual([scratch.has('saved'), scratch.has('terminated')], [true, false]);
});

test("a later build's rules take what this build's rules have fenced, and kill none of it", async (t) => {
  const programs = new Programs();
  const agent = programs.shell('agent');
  const daemon = await Daemon.open(t, { policy: { resources: { call: { processes: 10 } }, fence: [{ program: agent }] } });
  const shell = await programs.start(t, [agent]);
  await daemon.audit.event('session.start');
  const gated = await daemon.session();
  const own = pinDirectory(daemon);
  await daemon.stop();
  renameSync(own, `${own}_old_1`);

  const pins = await upgrade(daemon);
  await waitFor('a new session', () => daemon.audit.events('session.start', { name: 'agent' }).length === 2);
  assert.equal(await shell.say('workload -u /never fork 50'), 137);
  await daemon.audit.event('limit', { max: 10 });
  assert.equal(await shell.close(), 0);

  // The gate's session keeps the old probe loaded, whose rule must not outlive the ceiling's.
  await daemon.reload({});
  assert.equal(reported((await programs.run([agent, '-c', 'workload fork 50'])).stdout, 'ran'), 50);
  assert.ok(existsSync(pins));
  await gated.close();
  await waitFor('the old probe to be unloaded', () => !existsSync(pins));
});
