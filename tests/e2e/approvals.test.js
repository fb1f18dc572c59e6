import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import {
  Daemon, EVERYTHING_SERVER, FORKFENCE, Fence, NOBODY, Process, ROOT, RawSession, STRANGER, Scratch, Session,
  assertDenied, assertUntouched, forAnyone, forkfence, runToEnd, shellQuote, textOf, waitFor,
} from './lib/index.js';

const holding = (more) => ({ tools: { risky: { action: 'require_approval', ...more } } });
const policy = holding();

/** A private daemon that only this test's commands reach. */
function privately(...flags) {
  const state = new Scratch().path('state');
  mkdirSync(state, 0o700);
  return {
    state,
    flags: ['--state', state, ...flags],
    command: ([name, ...args]) => forkfence([name, '--state', state, ...args]),
  };
}

async function listed(daemon, options) {
  const { status, stdout, stderr } = await daemon.command(['approvals', '--json'], options);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout).approvals;
}

const awaited = (daemon, count = 1) =>
  waitFor(`${count} held calls`, async () => {
    const approvals = await listed(daemon);
    return approvals.length === count && approvals;
  });

async function decide(daemon, args, options) {
  const { status, stderr } = await daemon.command(args, options);
  assert.equal(status, 0, stderr);
}

/** A --notify command that approves whatever it is told of. */
const approver = (where) =>
  `${shellQuote(forAnyone([FORKFENCE]))} approve ${shellQuote(where)} "$(sed -E 's/^[{]"id":"([^"]*)".*/\\1/')"`;

test('a held call waits while others go on, with progress, and is counted only once approved', async (t) => {
  const daemon = privately();
  const session = await Session.open(t, { policy: holding({ rate_limit: '1/hour' }), flags: daemon.flags });
  const progress = [];
  const denied = session.call('risky', { n: 1 });
  const approved = session.call('risky', { n: 2 }, { onprogress: (step) => progress.push(step) });
  const surplus = session.call('risky', { n: 3 });
  const [first, second, third] = await awaited(daemon, 3);

  assertUntouched(await session.call('other'));
  assert.deepEqual([second.tool, second.arguments, second.rule], ['risky', { n: 2 }, 'tools.risky.action']);
  await waitFor('progress twice', () => progress.length > 1);
  assert.ok(progress[0].progress < progress[1].progress && progress[1].progress < 0.001);
  assert.match(progress[0].message, /approval/);

  await decide(daemon, ['deny', first.id, '--reason', 'not "today"']);
  assertDenied(await denied, /an operator denied.*not "today"/);
  await decide(daemon, ['approve', second.id]);
  assert.equal(textOf(await approved), '{"n":2}');
  await decide(daemon, ['approve', third.id]);
  assertDenied(await surplus, /rate limit/);
  assert.equal((await daemon.command(['approve', second.id])).status, 1);
  assert.deepEqual(session.receivedCalls().map(({ name }) => name), ['other', 'risky']);

  await session.close();
  const story = ({ id }) => session.audit.events().filter(({ call }) => call === id).map((e) => e.decision ?? e.outcome);
  assert.deepEqual([first, second, third].map(story), [
    ['hold', 'denied'], ['hold', 'approved', 'allow', 'ok'], ['hold', 'approved', 'deny'],
  ]);
  assert.equal(session.audit.events('approval', { uid: 0, reason: 'not "today"' }).length, 1);
});

test('a time-out denies, and a cancellation or the end of the input withdraws', async (t) => {
  const daemon = privately('--no-probe');
  const brief = { action: 'require_approval', approval_timeout: '200ms' };
  const session = await Session.open(t, { policy: { tools: { ...policy.tools, brief } }, flags: daemon.flags });
  const abort = new AbortController();

  assertDenied(await session.call('brief'), /timed out after 200ms/);
  const cancelled = assert.rejects(session.call('risky', {}, { signal: abort.signal }));
  const [{ id }] = await awaited(daemon);
  abort.abort();
  await cancelled;
  await awaited(daemon, 0);
  assert.equal((await daemon.command(['approve', id])).status, 1);

  const last = session.call('risky');
  await awaited(daemon);
  await session.close();
  assert.match(textOf(await last), /the session ended while the call waited/);
  assert.deepEqual(session.receivedCalls(), []);
  assert.deepEqual(session.audit.events('approval').map((e) => e.outcome), ['timeout', 'cancelled', 'cancelled']);
});

test('arguments are shown exactly and harmlessly, and a cut is marked', async (t) => {
  const daemon = privately('--no-probe');
  const session = RawSession.open(t, { policy, flags: daemon.flags });
  const args = `{"big":12345678901234567890,\t"text":"\\u001b[2J\x7f\u009b\u202e${'x'.repeat(200)}end"}`;
  await session.initialize();
  session.send(`{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"risky","arguments":${args}}}`);
  session.send({ id: 'b', method: 'tools/call', params: { name: 'risky', arguments: { text: 'é'.repeat(1e6) } } });
  const [whole, cut] = await awaited(daemon, 2);

  assert.equal(whole.arguments.text, JSON.parse(args).text);
  assert.deepEqual([whole.truncated, cut.truncated, typeof cut.arguments], [false, true, 'string']);
  for (const flags of [[], ['--json']]) {
    const { stdout } = await daemon.command(['approvals', ...flags]);
    assert.doesNotMatch(stdout.replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
    assert.match(stdout, /12345678901234567890.*xend/);
    assert.equal(stdout.includes('WARNING'), !flags.length);
  }
  await decide(daemon, ['approve', cut.id]);
  assert.equal(textOf((await session.reply('b')).result).length, 1e6 + '{"text":""}'.length);
});

test('the rest of a batch goes on, and a call with no id waits too', async (t) => {
  const daemon = privately('--no-probe');
  const session = RawSession.open(t, { policy, flags: daemon.flags });
  const call = (id, name, n) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name, arguments: { n } } });
  await session.initialize();
  session.send(JSON.stringify([
    call('a', 'risky', 0), call('b', 'other', 1), call(undefined, 'risky', 2), call('c', 'risky', 3),
  ]));
  session.send(call(undefined, 'risky', 4));
  const ids = (await awaited(daemon, 4)).map(({ id }) => id);
  await waitFor('the free call', () => session.receivedCalls().length);

  for (const [i, verb] of ['approve', 'approve', 'deny', 'deny'].entries()) await decide(daemon, [verb, ids[i]]);
  assertDenied((await session.reply('c')).result);
  assert.deepEqual(JSON.parse(session.lines.at(-1)).map(({ id }) => id).sort(), ['a', 'b', 'c']);
  await session.request('ping');
  assert.deepEqual(session.receivedCalls().map((params) => params.arguments.n), [1, 0, 2]);
});

for (const flags of [[], ['--no-probe']]) {
  test(`a fenced process cannot approve, and the --notify command can ${flags}`, async (t) => {
    const daemon = privately(...flags);
    const scratch = new Scratch();
    const go = scratch.path('go');
    const notify = `echo noise; timeout 20 sh -c 'until [ -e ${go} ]; do sleep 0.02; done'; ${approver(['--state', daemon.state])}`;
    const session = await Session.open(t, { policy, scratch, flags: [...daemon.flags, '--notify', notify] });
    const result = session.call('risky');
    const [{ id }] = await awaited(daemon);
    const attempt = `${shellQuote([FORKFENCE, 'approve', '--state', daemon.state, id])} 2>&1`;

    assert.match(textOf(await session.launch(['sh', '-c', attempt])), /a fenced process may not.*\nstatus=1/);
    scratch.write('go');
    assertUntouched(await result);
    assert.match(session.stderr, /noise/);
  });
}

test('exec waits for approval, and a --notify command that hangs ends with the session', async () => {
  const daemon = privately();
  const scratch = new Scratch();
  const exec = (notify) =>
    forkfence(['exec', ...daemon.flags, '--policy', scratch.policy(policy), '--notify', notify, '--tool', 'risky',
      '--', 'echo', 'ran']);
  assert.equal((await exec(approver(['--state', daemon.state]))).stdout, 'ran\n');

  const denied = exec(`cat >${scratch.path('told')}; echo $$ >${scratch.path('pid')}; exec sleep 30`);
  const hanging = await Process.announced(scratch, 'pid');
  const told = JSON.parse(scratch.read('told'));
  assert.deepEqual(told.arguments, { command: 'echo ran' });
  await decide(daemon, ['deny', told.id]);
  await hanging.gone();
  const { status, stdout, stderr } = await denied;
  assert.deepEqual([status, stdout], [1, '']);
  assert.match(stderr, /an operator denied/);
});

test("held calls survive a restart, are their user's alone, and --notify runs as that user", async (t) => {
  const daemon = await Daemon.open(t);
  const scratch = new Scratch(NOBODY);
  const flags = ['--notify', `id -u >>${scratch.path('told')}`];
  const session = await daemon.session({ policy, uid: NOBODY, scratch, flags });
  const result = session.call('risky');
  const [before] = await awaited(daemon);
  assertUntouched(await session.call('other'));

  await daemon.restart('SIGKILL');
  const [after] = await awaited(daemon);
  assert.equal(after.id, before.id);
  assert.ok(after.remaining_ms < before.remaining_ms);
  assert.deepEqual(await listed(daemon, { uid: STRANGER }), []);
  assert.equal((await daemon.command(['approve', after.id], { uid: STRANGER })).status, 1);
  await decide(daemon, ['approve', after.id], { uid: NOBODY });
  assertUntouched(await result);
  assert.equal(await waitFor('the announcement', () => scratch.read('told')), `${NOBODY}\n`);
  assert.equal(daemon.audit.events('call.start', { decision: 'hold' }).length, 1);
});

test("--approvers leaves approving to a group, and --observe holds only the ceiling's calls", async (t) => {
  const scratch = new Scratch();
  const flags = ['--approvers', '4242', '--notify', `cat >${scratch.path('told')}`];
  const daemon = await Daemon.open(t, { policy, flags });
  const own = { tools: { mine: { action: 'require_approval' } } };
  const session = await daemon.session({ policy: own, uid: NOBODY, flags: ['--observe'] });

  assertUntouched(await session.call('mine'));
  await daemon.audit.event('call.start', { tool: 'mine', decision: 'hold' });
  const result = session.call('risky');
  const { id, rule } = JSON.parse(await waitFor('the announcement', () => scratch.read('told')));
  assert.equal(rule, 'ceiling.tools.risky.action');
  assert.match((await daemon.command(['approve', id], { uid: NOBODY })).stderr, /members of the group 4242/);

  const member = ['setpriv', `--reuid=${STRANGER}`, `--regid=${STRANGER}`, '--groups=4242'];
  const approval = await runToEnd([...member, ...forAnyone([FORKFENCE]), 'approve', '--socket', daemon.socket, id]);
  assert.equal(approval.status, 0, approval.stderr);
  assertUntouched(await result);
  await daemon.audit.event('approval', { call: id, outcome: 'approved', uid: STRANGER });
});

test('the newer client accepts the progress and the result of a held call', async (t) => {
  const daemon = privately('--no-probe');
  const [command, ...args] = new Fence({ policy, flags: daemon.flags }).argv;
  const client = new Client({ name: 'forkfence-tests', version: '1' });
  const progress = [];
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ command, args, cwd: ROOT, env: process.env, stderr: 'ignore' }));

  const result = client.callTool({ name: 'risky' }, { onprogress: (step) => progress.push(step) });
  await waitFor('progress', () => progress.length);
  await decide(daemon, ['approve', (await awaited(daemon))[0].id]);
  assertUntouched(await result);
});

test("progress goes on rising once a real server's own follows", async (t) => {
  const daemon = privately('--no-probe');
  const tool = 'trigger-long-running-operation';
  const session = await Session.open(t, {
    server: EVERYTHING_SERVER,
    policy: { tools: { [tool]: policy.tools.risky } },
    flags: [...daemon.flags, '--notify', approver(['--state', daemon.state])],
  });
  const values = [];
  const onprogress = ({ progress }) => values.push(progress);

  assertUntouched(await session.call(tool, { duration: 0.6, steps: 3 }, { onprogress }));
  assert.ok(values[0] < 1 && values.at(-1) >= 1, `${values}`);
  assert.ok(values.every((value, i) => !i || value > values[i - 1]), `${values}`);
});

for (const [action, cause] of [['deny', /ceiling denied risky/], ['require_approval', /now needs approval/]]) {
  test(`a ceiling that says ${action} since a call began to wait binds that call`, async (t) => {
    const daemon = await Daemon.open(t, { policy: {} });
    const session = await daemon.session({ policy: { tools: { ...policy.tools, mild: policy.tools.risky } } });
    const results = ['risky', 'mild'].map((tool) => session.call(tool));
    const approvals = await awaited(daemon, 2);

    await daemon.reload({ tools: { risky: { action }, read: { action: 'deny' } } });
    await waitFor('the new ceiling', async () => (await session.call('read')).isError);
    for (const { id } of approvals) await decide(daemon, ['approve', id]);
    assertDenied(await results[0], cause);
    assertUntouched(await results[1]);
    assert.ok(!session.receivedCalls().some(({ name }) => name === 'risky'));
  });
}
