// The hooks of an agent that a `fence` rule has taken, and the gate that the daemon starts for them.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { POLICY, STOPPED, StandIn } from './lib/agent.js';
import { Daemon, NOBODY, ROOT, STRANGER, Scratch, forkfence, waitFor } from './lib/index.js';
import { Programs } from './lib/rules.js';
import { assertBecomes } from './lib/wait.js';

const TOOLS = {
  rm: { rules: [{ name: 'no removal', action: 'deny', on_deny: 'Keep it' }] },
  touch: { deny_if: [{ path: 'args.command', op: 'regex', value: 'forbidden', on_deny: 'Not that file' }] },
  date: { rules: [{ name: 'twice', rate_limit: '2/day' }] },
  mkdir: { action: 'require_approval' },
};
const SILENT = { status: 0, signal: null, stdout: '', stderr: '' };

async function open(t, { tools = TOOLS, flags } = {}) {
  const programs = new Programs();
  const ceiling = { ...POLICY, tools: { ...POLICY.tools, ...tools }, fence: [{ program: StandIn.install(programs) }] };
  const daemon = await Daemon.open(t, { policy: ceiling, flags });
  const start = (uid) => StandIn.startPlainly(t, programs, daemon, uid);
  return { daemon, ceiling, start, agent: await start() };
}

const gatesOf = (daemon) => daemon.process.descendants();
const calls = (daemon) => daemon.audit.events('call.start').map(({ call, tool, decision }) => `${call.split('-')[1]} ${tool} ${decision}`);
const held = (daemon) =>
  waitFor('a held call', async () => JSON.parse((await daemon.command(['approvals', '--json'], { uid: NOBODY })).stdout).approvals[0]);

async function killGate(daemon) {
  const losses = () => daemon.stderr.split('has gone (signal 9)').length;
  const before = losses();
  gatesOf(daemon)[0].kill('SIGKILL');
  await waitFor('the daemon to miss the gate', () => losses() > before);
}

async function refusal(agent) {
  const { status, stdout, stderr } = await (await agent.startHook('PreToolUse', agent.bash('true'))).ended();
  assert.deepEqual([status, stdout], [2, '']);
  return stderr;
}

test("the ceiling's denials, argument rules and rate limits hold, and follow a reload", async (t) => {
  const { daemon, ceiling, agent } = await open(t);
  assert.match((await agent.call('rm x')).denial, /policy violation: .*Keep it/);
  assert.match((await agent.call('touch forbidden')).denial, /Not that file/);
  for (const command of ['touch allowed', 'date', 'date']) assert.equal((await agent.call(command)).status, 0);
  assert.match((await agent.call('date')).denial, /rate limit of 2 calls per UTC day/);
  assert.match((await daemon.command(['reload', (await daemon.list())[0].id])).stderr, /its only policy is the ceiling/);
  await daemon.reload({ ...ceiling, tools: { ls: { action: 'deny' } } });
  assert.equal((await agent.call('rm allowed')).status, 0);
  assert.match((await agent.call('ls')).denial, /policy violation/);
  await assertBecomes(() => calls(daemon), [
    'h1 rm deny', 'h2 touch deny', 'h3 touch allow', 'h4 date allow', 'h5 date allow', 'h6 date deny', 'h7 rm allow', 'h8 ls deny',
  ]);
});

test('the gate starts at the first hook, with no privilege and as no user, and ends with the session', async (t) => {
  const { daemon, agent } = await open(t);
  // The history opens the log and its own files at some time meanwhile.
  const descriptors = () => daemon.process.descriptors().filter(({ target }) => !target.startsWith(daemon.scratch.directory)).length;
  assert.deepEqual(gatesOf(daemon), []);
  await agent.call('true');
  const [gate, ...others] = gatesOf(daemon);
  const status = readFileSync(`/proc/${gate.pid}/status`, 'utf8');
  const fields = ['Uid', 'CapPrm', 'CapEff', 'NoNewPrivs'].map((name) => status.match(new RegExp(`^${name}:\\s+(\\S+)`, 'm'))[1]);
  assert.deepEqual([others, fields], [[], ['65529', '0000000000000000', '0000000000000000', '1']]);
  assert.equal(readFileSync(`/proc/${gate.pid}/oom_score_adj`, 'utf8'), '1000\n');

  const before = descriptors();
  await Promise.all(Array.from({ length: 20 }, () => agent.after({}, 'UserPromptSubmit')));
  await waitFor("the hooks' descriptors to be closed", () => descriptors() <= before);
  await agent.close();
  await gate.gone();
  // A gate that has died is still the daemon's child until the daemon has reaped it.
  await assertBecomes(() => gatesOf(daemon), []);
  assert.doesNotMatch(daemon.stderr, /rule gate/);
});

test('the model reads why a command was stopped, also one from before the first hook', async (t) => {
  const { agent } = await open(t);
  await (await agent.startCommand(agent.bash('workload -u never fork 50'))).ended();
  await agent.audit.event('limit');
  assert.match(await agent.after({}, 'UserPromptSubmit'), STOPPED);
  assert.equal((await agent.call('big fork 50')).notes, undefined);
  assert.equal(
    (await agent.call('workload -u never fork 40')).notes,
    'forkfence: stopped workload: it reached its limit of 10 processes (most by: workload -u never fork 40). Run fewer at once.',
  );
});

test("the daemon's log names once what no hook has judged, and the rules that no hook can apply", async (t) => {
  const { daemon, agent } = await open(t, { tools: { ...TOOLS, make: { serial: true } } });
  const said = () => daemon.stderr.match(/(?<=of uid \d+: ).*/g);
  await agent.call('date');
  for (const command of ['ls', 'id']) await (await agent.startCommand(agent.bash(command))).ended();
  await agent.close();
  await daemon.audit.event('session.end');
  await assertBecomes(said, [
    'under an agent, these rules of the ceiling are not enforced: tools.make.serial',
    "nothing announced ls before it ran, so the ceiling's call rules did not judge it. See `forkfence hook install --system`.",
  ]);
});

test('a command waits for approval, which its own agent cannot give', async (t) => {
  const { daemon, agent } = await open(t);
  const approved = agent.call('mkdir yes');
  const { id, uid } = await held(daemon);
  assert.equal(uid, NOBODY);
  assert.match((await agent.toEnd(['forkfence', 'approve', '--socket', daemon.socket, id])).stderr, /a fenced process may not approve/);
  assert.equal((await daemon.command(['approve', id], { uid: NOBODY })).status, 0);
  assert.equal((await approved).status, 0);

  await agent.startHook('PreToolUse', agent.bash('mkdir no'));
  await held(daemon);
  await agent.close();
  await daemon.audit.event('session.end');
  assert.deepEqual(daemon.audit.events('approval').map(({ outcome }) => outcome), ['approved', 'cancelled']);
});

test("an MCP call is judged, and what its server starts has that tool's limits", async (t) => {
  const { daemon, agent } = await open(t, { tools: { build: { resources: { processes: 5 } }, wipe: { action: 'deny' } } });
  const mcp = (tool) => ({ tool_name: `mcp__files__${tool}`, tool_input: {}, tool_use_id: tool });
  const server = await agent.spawn(['sh', '-c', 'workload -r up -u go idle; workload -u never fork 8; true']);
  await agent.scratch.until('up');
  assert.match(await agent.before(mcp('wipe')), /policy violation/);
  assert.equal(await agent.before(mcp('build')), undefined);
  agent.scratch.write('go');
  await server.ended();
  assert.match(await agent.after(mcp('build')), /stopped build: it reached its limit of 5 processes/);
  assert.deepEqual(calls(daemon), ['h1 wipe deny', 'h2 build allow']);
});

test("a gate's death denies the call that waits, and costs the session and its limits nothing", async (t) => {
  const { daemon, agent } = await open(t);
  const storm = agent.bash('workload -w go -u never fork 50');
  await agent.before(storm);
  const running = await agent.startCommand(storm);
  await agent.before(agent.bash('true'));
  const waiting = await agent.startHook('PreToolUse', agent.bash('mkdir x'));
  await held(daemon);
  await killGate(daemon);
  assert.equal((await waiting.ended()).status, 2);
  assert.match((await daemon.audit.event('call.end', { outcome: 'unanswered' })).call, /-h2$/);

  agent.scratch.write('go');
  await running.ended();
  await daemon.audit.event('limit');
  assert.match(await agent.after(storm, 'PostToolUseFailure'), STOPPED);
  assert.match((await agent.call('rm x')).denial, /Keep it/);
  await assertBecomes(() => calls(daemon), ['h1 workload allow', 'h2 true allow', 'h3 mkdir hold', 'h1001 rm deny']);
  assert.deepEqual((await daemon.list()).map(({ state }) => state), ['open']);
});

test('with the daemon down a hook says nothing, and the next daemon starts a gate whose calls have new ids', async (t) => {
  const { daemon, agent } = await open(t);
  const lasting = agent.bash('workload -r up -u done idle');
  await agent.before(lasting);
  const command = await agent.startCommand(lasting);
  await agent.scratch.until('up');
  assert.match((await agent.call('rm x')).denial, /Keep it/);
  await assertBecomes(() => calls(daemon).length, 2);
  const [gate] = gatesOf(daemon);
  await daemon.stop('SIGKILL');
  await gate.gone();
  assert.equal(await agent.before(agent.bash('rm x')), undefined);

  await daemon.start();
  assert.deepEqual(gatesOf(daemon), []);
  assert.match((await agent.call('rm x')).denial, /Keep it/);
  agent.scratch.write('done');
  await command.ended();
  assert.match((await daemon.audit.event('call.end', { outcome: 'ok' })).call, /-h1$/);
  assert.deepEqual(calls(daemon), ['h1 workload allow', 'h2 rm deny', 'h1001 rm deny']);
});

test('a file that someone has sent the daemon, and that cannot be closed, does not keep a gate from starting', async (t) => {
  const { daemon, agent } = await open(t);
  const file = new Scratch().write('file', '');
  const sender = spawn('unshare', ['--mount', 'python3', join(ROOT, 'tests/fixtures/unclosable-file.py'), file, daemon.socket],
    { stdio: ['pipe', 'inherit', 'inherit'] });
  try {
    const { fd } = await waitFor('the daemon to hold it', () => daemon.process.descriptors().find(({ target }) => target === file));
    assert.ok(fd >= 64, `a child has a copy of descriptor ${fd} in any case`);
    const { status, stdout } = await (await agent.startHook('PreToolUse', agent.bash('rm x'))).ended();
    assert.equal(status, 0);
    assert.match(stdout, /Keep it/);
  } finally {
    sender.kill('SIGKILL');
    sender.stdin.end();
  }
});

test('a gate that keeps dying is not started without end', async (t) => {
  const { daemon, ceiling, agent } = await open(t);
  for (let i = 0; i < 5; i++) {
    await agent.after({}, 'UserPromptSubmit');
    await killGate(daemon);
  }
  assert.match(await refusal(agent), /could not judge it, because the session's rule gate has failed 5 times in 60 s/);
  await daemon.reload({ ...ceiling, tools: {} });
  assert.equal(await agent.before(agent.bash('true')), undefined, 'with no rule to apply, the call may run');
  assert.deepEqual(gatesOf(daemon), []);
});

test("one user's gates are bounded, and another user loses nothing by that", async (t) => {
  const { daemon, agent, start } = await open(t, { flags: ['--max-sessions', '1'] });
  const [second, strangers] = [await start(), await start(STRANGER)];
  await agent.call('true');
  assert.match(await refusal(second), /this user has 1 sessions with a rule gate, which is the most/);
  assert.match(await strangers.before(strangers.bash('rm x')), /Keep it/);
  assert.equal(gatesOf(daemon).length, 2);
});

test('a hook says nothing outside such a session, and to a daemon that knows no hooks', async (t) => {
  const { daemon } = await open(t);
  const input = JSON.stringify({ hook_event_name: 'PreToolUse', tool_name: 'Bash', tool_input: { command: 'rm x' } });
  const hook = ['hook', 'claude', '--socket'];
  assert.deepEqual(await forkfence([...hook, daemon.socket], { input }), SILENT);
  assert.deepEqual([gatesOf(daemon), calls(daemon)], [[], []]);

  const socket = new Scratch().path('socket');
  const older = createServer((peer) => peer.once('data', () => peer.write('{"op":"error","message":"the daemon does not know the request \\"hook\\""}\n')));
  t.after(() => older.close());
  await once(older.listen(socket), 'listening');
  assert.deepEqual(await forkfence([...hook, socket], { input }), SILENT);
});

test('rule-gate is not in the help, and does not run by hand', async () => {
  assert.doesNotMatch((await forkfence(['--help'])).stdout, /rule-gate/);
  const { status, stderr } = await forkfence(['rule-gate']);
  assert.deepEqual([status, stderr], [2, 'forkfence: only the daemon starts `forkfence rule-gate`\n']);
});
