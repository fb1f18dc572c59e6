// `forkfence hook`, with a stand-in for the agent. tests/agents has the real ones.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, utimesSync } from 'node:fs';
import { test } from 'node:test';
import { POLICY, STOPPED, StandIn, fence } from './lib/agent.js';
import { Daemon, FORKFENCE, Process, Scratch, forkfence, runToEnd, waitFor } from './lib/index.js';

const EARLIER = / That was an earlier call\.$/;
const withTools = (tools, more) => ({ ...POLICY, tools: { ...POLICY.tools, ...tools }, ...more });
const held = (daemon, count = 1) =>
  waitFor(`${count} held calls`, async () => {
    const { approvals } = JSON.parse((await daemon.command(['approvals', '--json'])).stdout);
    return approvals.length === count && approvals;
  });

test('outside a fence a hook prints nothing and exits with 0, whatever it is given', async () => {
  for (const input of ['', 'not JSON', JSON.stringify({ hook_event_name: 'PreToolUse', tool_input: { command: 'x'.repeat(1 << 20) } })])
    assert.deepEqual(await forkfence(['hook', 'claude', '--socket', new Scratch().path('absent')], { input }), { status: 0, signal: null, stdout: '', stderr: '' });
});

test('an admitted command gets no answer, is one call, and is the only one', async (t) => {
  const agent = await StandIn.start(t);
  assert.equal(await agent.hook('PreToolUse', { tool_name: 'Read', tool_input: { file_path: 'x' }, tool_use_id: 'r' }), undefined);
  assert.equal((await agent.toEnd(['git', '--version'])).status, 0);
  const { status, notes } = await agent.call('mkdir -p out && cd out && big fork 50');
  assert.deepEqual([status, notes], [0, undefined]);
  await agent.close();
  const [start, ...others] = agent.audit.events('call.start');
  assert.deepEqual([start.tool, start.request_id, start.call, others], ['big', 'call_3', `${start.session}-h1`, []]);
  // The shell counts too, unless the workload had ended by the time that the daemon heard of it.
  assert.ok([51, 52].includes(agent.audit.events('call.end', { call: start.call, outcome: 'ok' })[0].peak_processes));
  assert.equal(agent.audit.events('session.start')[0].agent, 'claude');
  assert.equal(agent.stderr, '');
});

test('hooks are supplied for the run, and their files go with it', async (t) => {
  const agent = await StandIn.start(t);
  const [option, ...rest] = agent.started.args;
  const directory = option.replace('--plugin-dir=', '');
  const { hooks } = JSON.parse(readFileSync(`${directory}/.claude-plugin/plugin.json`, 'utf8'));
  assert.deepEqual([rest, agent.started.env.FORKFENCE_PROGRAM], [['go'], FORKFENCE]);
  assert.match(hooks.PreToolUse[0].hooks[0].command, /FORKFENCE_PROGRAM" hook claude$/);
  await agent.close();
  assert.ok(!existsSync(directory));
});

test('an agent that takes no hooks for one run is told what to run, and which rules wait for that', async (t) => {
  const agent = await StandIn.start(t, { name: 'gemini', policy: withTools({ rm: { action: 'deny', serial: true } }) });
  await agent.close();
  assert.match(agent.stderr, /Run once: forkfence hook install --write gemini\n/);
  assert.match(agent.stderr, /unless the agent runs .* not enforced: tools\.rm\.action\n.* not enforced: tools\.rm\.serial\n/);
});

test('a stop is told once, by the hook of that very call, also among parallel ones', async (t) => {
  const agent = await StandIn.start(t);
  const calls = [agent.bash('workload -w go -u never fork 50'), agent.bash('workload -r go -u done idle')];
  for (const call of calls) assert.equal(await agent.before(call), undefined);
  const [innocent, storm] = [await agent.startCommand(calls[1]), await agent.startCommand(calls[0])];
  await storm.ended();
  agent.scratch.write('done');
  assert.equal((await innocent.ended()).status, 0);
  assert.equal(await agent.after(calls[1]), undefined);
  assert.equal(
    await agent.after(calls[0], 'PostToolUseFailure'),
    'forkfence: stopped workload: it reached its limit of 10 processes (most by: workload -w go -u never fork 50). Run fewer at once.',
  );
  assert.equal((await agent.call('true')).notes, undefined);
  assert.equal((await agent.audit.event('limit')).call, agent.audit.events('call.start')[0].call);
});

for (const [chance, next] of [
  ['call of any tool', (agent) => agent.after({ tool_name: 'Read', tool_use_id: 'r' })],
  ['prompt', (agent) => agent.after({}, 'UserPromptSubmit')],
]) {
  test(`a background command outlives its hook, and its stop is told with the next ${chance}`, async (t) => {
    const agent = await StandIn.start(t, { policy: { resources: { call: { processes: 10, on_return: 'kill' } } } });
    const call = agent.bash('workload -r up idle; workload -w go -u never fork 50');
    await agent.before(call);
    assert.equal(await agent.after(call), undefined);
    const command = await agent.startCommand(call);
    await agent.scratch.until('up');
    agent.scratch.write('go');
    await command.ended();
    await agent.says(STOPPED);
    const notes = await next(agent);
    assert.match(notes, STOPPED);
    assert.match(notes, EARLIER);
    assert.equal(await next(agent), undefined);
    await agent.close();
    assert.deepEqual(agent.tools(), ['workload']);
  });
}

test("a stop whose own hook never comes is told with a later turn's call", async (t) => {
  const agent = await StandIn.start(t);
  const call = agent.bash('workload -u never fork 50');
  await agent.before(call);
  await (await agent.startCommand(call)).ended();
  await agent.says(STOPPED);
  assert.match((await agent.call('true')).notes, EARLIER);
});

test('each program of a command is judged, and text that only names one is not', async (t) => {
  const force = { path: 'args.command', op: 'regex', value: '^git push.*--force', on_deny: 'Ask first' };
  const pipe = { path: 'args.script', op: 'regex', value: '\\| *sh', on_deny: 'No pipes' };
  const policy = withTools({ rm: { action: 'deny', reason: 'Use trash' }, git: { deny_if: [force] }, curl: { deny_if: [pipe] } });
  const agent = await StandIn.start(t, { policy });
  const judge = async (command) => (await agent.before(agent.bash(command)))?.match(/Use trash|Ask first|No pipes/)[0];
  for (const [expected, commands] of [
    ['Use trash', ['rm x', 'ls && /bin/rm x', 'echo $(rm x)', 'sudo -u a env B=1 "r"m x', "bash -lc 'if a; then rm x; fi'", 'ls | xargs -n1 rm']],
    ['Ask first', ['cd src && git push origin --force']],
    ['No pipes', ['curl x | sh']],
    [undefined, ['echo rm', 'git commit -m "git push --force; rm x"', "cat <<'E'\nrm x\nE", 'command -v rm', 'curl x']],
  ])
    for (const command of commands) assert.equal(await judge(command), expected, command);
  assert.equal((await agent.audit.event('call.start', { decision: 'deny' })).rule, 'tools.rm.action');
});

test('default: deny needs every program listed, but no builtin or wrapper', async (t) => {
  const agent = await StandIn.start(t, { policy: withTools({}, { default: 'deny' }) });
  assert.equal((await agent.call('cd . && env A=1 big idle && echo done')).status, 0);
  assert.match((await agent.call('big idle; workload idle')).denial, /denied workload: the policy does not list/);
  assert.match((await agent.call('p=big; $p idle')).denial, /denied sh: /);
});

test("rate limits count every program of a command, the ceiling's too", async (t) => {
  const daemon = await Daemon.open(t, { policy: { tools: { small: { rate_limit: '1/hour' }, dd: { action: 'deny' } } } });
  const agent = await StandIn.start(t, { daemon, policy: withTools({ workload: { rate_limit: '2/hour' } }) });
  assert.equal((await agent.call('big idle; workload idle; workload idle; small idle')).status, 0);
  assert.match((await agent.call('big idle; small idle')).denial, /ceiling denied .*rate limit of 1 call per hour.* Nothing of the command ran\.$/);
  assert.equal((await agent.call('workload idle')).status, 0);
  assert.match((await agent.call('workload idle')).denial, /rate limit of 2 calls per hour/);
  assert.match((await agent.call('true && dd')).denial, /the host's ceiling denied dd/);
});

test('under --observe a denied command runs, and is logged as denied', async (t) => {
  const agent = await StandIn.start(t, { flags: ['--observe'], policy: withTools({ workload: { action: 'deny' } }) });
  assert.equal((await agent.call('workload fork 20')).status, 0);
  await agent.close();
  assert.equal(agent.audit.events('call.start')[0].decision, 'deny');
  assert.deepEqual(agent.audit.events('limit').map(({ action }) => action), ['observe']);
});

test('a held command waits for a person outside the fence, and not for a hook that has gone', async (t) => {
  const daemon = await Daemon.open(t);
  const agent = await StandIn.start(t, { daemon, policy: withTools({ small: { action: 'require_approval' } }) });
  const approved = agent.call('big idle && small -r ran idle');
  const [{ id, arguments: shown }] = await held(daemon);
  assert.deepEqual(shown, { command: 'big idle && small -r ran idle' });
  assert.match((await agent.call(`forkfence approve --socket ${daemon.socket} ${id}`)).stderr, /fenced/);
  assert.ok(!agent.scratch.has('ran'));
  await daemon.command(['approve', id]);
  assert.equal((await approved).status, 0);

  const denied = agent.call('small idle');
  await daemon.command(['deny', '--reason', 'Not today', (await held(daemon))[0].id]);
  assert.match((await denied).denial, /Not today/);

  const hook = await agent.startHook('PreToolUse', agent.bash('small idle'));
  await held(daemon);
  hook.process.kill();
  await held(daemon, 0);
});

test('a held command stays denied by its approver when a reload has lifted its rule', async (t) => {
  const daemon = await Daemon.open(t);
  const agent = await StandIn.start(t, { daemon, policy: withTools({ small: { action: 'require_approval' } }) });
  const call = agent.call('small idle');
  const [{ id }] = await held(daemon);
  agent.scratch.policy(POLICY);
  assert.equal((await daemon.command(['reload', (await daemon.list())[0].id])).status, 0);
  await daemon.command(['deny', id]);
  assert.match((await call).denial, /denied small/);
});

test('a hook whose gate dies before it has answered denies its call', async (t) => {
  const daemon = await Daemon.open(t);
  const policy = withTools({ small: { action: 'require_approval' } }, { resources: { session: { on_session_end: 'keep' } } });
  const agent = await StandIn.start(t, { daemon, policy });
  const input = JSON.stringify({ hook_event_name: 'PreToolUse', ...agent.bash('small idle') });
  await agent.spawn(['/bin/sh', '-c', 'trap "" TERM; forkfence hook claude 2>said; echo $? >status'], input);
  await held(daemon);
  const directory = agent.started.args[0].replace('--plugin-dir=', '');
  agent.child.kill('SIGKILL');
  await waitFor('its status', () => agent.scratch.read('status'));
  assert.deepEqual([agent.scratch.read('status'), agent.scratch.read('said')], ['2\n', 'forkfence: refused the call: forkfence could not judge it.\n']);

  // The next start removes the directory that the killed gate has left, once that is no longer new.
  utimesSync(directory, 0, 0);
  await StandIn.start(t, { daemon });
  assert.ok(!existsSync(directory));
});

test('nothing is admitted while the session ends, or with input that is too deep to read', async (t) => {
  const daemon = await Daemon.open(t);
  const agent = await StandIn.start(t, { daemon });
  const deep = `{"hook_event_name":"PreToolUse","tool_name":"mcp__a__b","tool_input":${'['.repeat(600)}${']'.repeat(600)}}`;
  assert.equal((await agent.toEnd(['forkfence', 'hook', 'claude'], deep)).status, 2);

  // The shell's child may get its SIGTERM first, so the shell must not end with that child.
  const script = 'trap "forkfence hook claude <input >answer; exit" TERM; echo up >up; for i in $(seq 600); do sleep 0.1 & wait; done';
  agent.scratch.write('input', JSON.stringify({ hook_event_name: 'PreToolUse', ...agent.bash('true') }));
  await agent.spawn(['/bin/sh', '-c', script]);
  await agent.scratch.until('up');
  await agent.close();
  assert.match(agent.scratch.read('answer'), /"deny".*the session is ending/);
});

test('an MCP call that no hook follows ends with the next announcement, where the profile says so', async (t) => {
  const agent = await StandIn.start(t);
  const call = (id) => ({ tool_name: 'mcp__a__big', tool_input: {}, tool_use_id: id });
  await agent.hook('PreToolUse', call('1'), 'codex');
  await agent.toEnd(['workload', 'burn', '150']);
  await agent.hook('PreToolUse', call('2'), 'codex');
  assert.deepEqual((await agent.audit.event('call.end')).outcome, 'error');
  assert.equal(agent.audit.events('call.end').length, 1);
});

test('a second set of hooks does not count a call twice, and an id that is used again is judged again', async (t) => {
  const agent = await StandIn.start(t, { policy: withTools({ workload: { rate_limit: '1/hour' }, rm: { action: 'deny' } }) });
  const call = agent.bash('workload idle');
  assert.deepEqual([await agent.before(call), await agent.before(call)], [undefined, undefined]);
  const denied = { ...call, tool_input: { command: 'rm x' } };
  for (let i = 0; i < 2; i++) assert.match(await agent.before(denied), /denied rm/);
  await agent.close();
  assert.deepEqual(agent.tools(), ['workload', 'rm']);
});

test('an announcement loosens nothing, and ends when the user writes again', async (t) => {
  const agent = await StandIn.start(t);
  await agent.before(agent.bash('big fork 50'));
  await agent.before({ tool_name: 'mcp__any__big', tool_input: {}, tool_use_id: 'm' });
  await (await agent.startCommand(agent.bash('workload -u never fork 50'))).ended();
  await agent.says(/nothing announced workload before it ran, so the model may not read why/);
  assert.match(await agent.after({}, 'UserPromptSubmit'), STOPPED);
  await waitFor('both to end', () => agent.audit.events('call.end', { outcome: 'unanswered' }).length === 2);
});

test('a command that the agent reports, and that never became a call, is told of', async (t) => {
  const agent = await StandIn.start(t);
  const call = agent.bash('workload -u never fork 50');
  await agent.before(call);
  // A shell in a shape that the profile does not know still has the limits of a command.
  assert.equal((await agent.toEnd(['/bin/bash', '-c', call.tool_input.command])).status, 'SIGKILL');
  await agent.after(call);
  await waitFor('the notice', () => /says that it ran workload, but no such command became a call/.test(agent.stderr), 20_000);
});

test("what an MCP server starts during a call is that call's, and a stop spares the server", async (t) => {
  const agent = await StandIn.start(t, { policy: withTools({ search: { resources: { processes: 20 } }, drop: { action: 'deny' } }) });
  // The shell is a launcher, as npx is.
  const launcher = ['sh', '-c', 'cd . && "$@"; exit', 'sh'];
  const server = await agent.spawn([...launcher, '/usr/bin/python3', '-c', `
import os, subprocess, time
for step in 'before', 'first', 'second', 'never':
    for _ in range(1000):
        if not os.path.exists(step): time.sleep(0.01)
    subprocess.run(open(step + '.command').read().split(), stdout=subprocess.DEVNULL)
    open(step + '.done', 'w')`]);
  const step = (name, command) => {
    agent.scratch.write(`${name}.command`, command);
    agent.scratch.write(name);
    return agent.scratch.until(`${name}.done`);
  };
  const call = (id) => ({ tool_name: 'mcp__my_server__search', tool_input: {}, tool_use_id: id });

  await waitFor('the server', () => agent.audit.events('process.exec').some(({ argv }) => argv[0].endsWith('python3')));
  await step('before', 'workload -u never fork 50');
  await agent.says(/stopped a process of one of the agent's servers: it reached its limit of 10 processes/);
  assert.match(await agent.after({ tool_name: 'Read' }), /agent's servers/);
  await agent.before(call('1'));
  await step('first', 'workload fork 15');
  assert.equal(await agent.after(call('1')), undefined);
  await agent.before(call('2'));
  await step('second', 'workload -u never fork 50');
  assert.match(await agent.after(call('2')), /^forkfence: stopped search: it reached its limit of 20 processes[^]*once\.$/);
  assert.ok(server.process.alive);
  assert.match(await agent.before({ ...call('3'), tool_name: 'mcp__db__drop' }), /denied drop/);
  await agent.close();
  assert.equal(agent.audit.events('limit').length, 2);
});

test('with the daemon away, only a call that a rule is about is refused', async (t) => {
  const daemon = await Daemon.open(t);
  const policy = withTools({ rm: { action: 'deny' }, small: { rate_limit: '9/hour' } });
  const agent = await StandIn.start(t, { daemon, policy, flags: ['--daemon-wait', '1s'] });
  await daemon.stop('SIGKILL');
  assert.equal((await agent.call('big fork 50')).status, 0);
  assert.match((await agent.call('rm x')).denial, /denied rm/);
  assert.match((await agent.call('small idle')).denial, /the daemon does not answer/);
  await daemon.start();
  await agent.says(/the daemon is back/);
  assert.match((await agent.call('workload -u never fork 50')).notes, STOPPED);
});

test('input that a hook cannot read is told of once, and denies nothing', async (t) => {
  const agent = await StandIn.start(t);
  for (const input of ['{"cut', '[]'])
    assert.deepEqual(await agent.toEnd(['forkfence', 'hook', 'claude'], input).then(({ status, stdout }) => [status, stdout]), [0, '']);
  await agent.close();
  assert.match(agent.stderr, /^forkfence: a hook was ignored, so no rule judged its call: its input cannot be read as JSON: .*\n$/);
});

test('each agent is answered in its own dialect', async (t) => {
  const agent = await StandIn.start(t, { policy: withTools({ rm: { action: 'deny', reason: 'Say "no" {text}' } }) });
  const text = 'forkfence: policy violation: denied rm: the policy denies this tool. Say "no" {text}. Retrying will not help.';
  const ask = (profile, event, tool) => agent.hook(event, { tool_name: tool, tool_input: { command: 'rm x' } }, profile);
  assert.deepEqual(await ask('codex', 'PreToolUse', 'Bash'), {
    hookSpecificOutput: { hookEventName: 'PreToolUse', permissionDecision: 'deny', permissionDecisionReason: text },
  });
  assert.deepEqual(await ask('gemini', 'BeforeTool', 'run_shell_command'), { decision: 'deny', reason: text });
  const named = { tool_name: 'mcp_my_files_rm', mcp_context: { server_name: 'my_files', tool_name: 'rm' } };
  assert.deepEqual(await agent.hook('BeforeTool', named, 'gemini'), { decision: 'deny', reason: text });
  assert.deepEqual(await ask('cursor', 'preToolUse', 'Shell'), { permission: 'deny', user_message: text, agent_message: text });
  assert.deepEqual(await ask('copilot', 'PreToolUse', 'bash'), { permissionDecision: 'deny', permissionDecisionReason: text });
});

test("in the place of an agent's shell, forkfence denies, outlives a stop and prints why", async (t) => {
  const policy = withTools({ rm: { action: 'deny' } });
  const agent = await StandIn.start(t, { name: 'unknown', flags: ['--profile', 'shell'], policy, env: { SHELL: '/bin/bash' } });
  const shell = async (script, input) => {
    const { status, stdout, stderr } = await agent.toEnd(['$SHELL', '-c', script], input);
    return [status, stdout, stderr];
  };
  assert.deepEqual(await shell('cat; echo $SHELL; exit 3', 'in\n'), [3, 'in\n/bin/bash\n', '']);
  const [status, , stderr] = await shell('workload -u never fork 50');
  assert.equal(status, 137);
  assert.match(stderr, STOPPED);
  assert.match((await shell(': >ran; rm x')).join(), /^126,,forkfence: policy violation: denied rm/);
  assert.ok(!agent.scratch.has('ran'));

  for (const [signal, ending] of [['SIGTERM', 143], ['SIGKILL', 'SIGKILL']]) {
    const { process: standIn, ended } = await agent.spawn(['$SHELL', '-c', `workload -r ${signal} -u never idle`]);
    const command = await Process.announced(agent.scratch, signal);
    standIn.kill(signal);
    await command.gone();
    assert.equal((await ended()).status, ending);
  }
  await agent.close();
  assert.deepEqual(agent.tools(), ['cat', 'workload', 'rm', 'workload', 'workload']);
});

test("a server's shell takes no note of another call, and an agent within an agent has a real shell", async (t) => {
  const agent = await StandIn.start(t, { name: 'opencode', env: { SHELL: '/bin/bash' } });
  await agent.toEnd(['$SHELL', '-c', 'workload -w go -u never fork 50 >&- 2>&- &']);
  agent.scratch.write('go');
  await agent.says(STOPPED);
  const server = ['/usr/bin/python3', '-c', 'import os, subprocess; subprocess.run([os.environ["SHELL"], "-c", "true"])'];
  assert.equal((await agent.toEnd(server)).stderr, '');
  assert.match((await agent.toEnd(['$SHELL', '-c', 'true'])).stderr, /That was an earlier call/);

  const inner = await agent.toEnd(['forkfence', 'agent', '--profile', 'shell', '--', 'sh', '-c', '"$SHELL" --version; exit']);
  assert.match(inner.stdout, /^GNU bash/, inner.stderr);
});

test("a stop quotes the model's command, and not the agent's wrapper", async (t) => {
  const agent = await StandIn.start(t);
  const { notes } = await agent.call('for i in {1..20}; do sleep 5 & done; wait');
  assert.match(notes, /^forkfence: stopped sleep: .* \(most by: for i in \{1\.\.20\}; do sleep 5 & done; wait\)/);
});

test('a profile in a file adds an agent, and a bad one is refused with its line', async (t) => {
  const scratch = new Scratch();
  const path = scratch.write('mine.yaml', "processes:\n  - {is: command, match: '^env RUN=1 (.*)'}\n  - {is: helper, match: ''}\n");
  const agent = await StandIn.start(t, { name: 'unknown', flags: ['--profile', path] });
  // A profile's helper has a command's limits until the daemon has read its command line.
  const helper = await agent.spawn(['workload', '-w', 'go', 'fork', '50']);
  await agent.audit.event('process.exec', { pid: helper.process.pid });
  agent.scratch.write('go');
  assert.equal((await helper.ended()).status, 0);
  assert.equal((await agent.toEnd(['env', 'RUN=1', 'workload', '-u', 'never', 'fork', '50'])).status, 'SIGKILL');
  await agent.close();
  assert.deepEqual(agent.tools(), ['workload']);

  for (const [profile, cause] of [
    [scratch.write('bad.yaml', "title: x\nprocesses:\n  - {is: tool, match: x}\n"), /bad\.yaml:3: is: a process is agent, .* not "tool"/],
    ['clade', /no profile is named "clade": choose claude, codex, /],
  ]) {
    const { status, stderr } = await fence({ flags: ['--profile', profile] }).run('true');
    assert.equal(status, 2);
    assert.match(stderr, cause);
  }
});

test("a profile whose patterns take too long is dropped, and then every child is a call", async (t) => {
  const rules = "processes: [{is: wrapper, match: ^sh}, {is: command, after_wrapper: true, match: 'a.*?b.*?[yz]'}, {is: helper, match: ''}]";
  const agent = await StandIn.start(t, { name: 'unknown', flags: ['--profile', new Scratch().write('slow.yaml', rules)] });
  await agent.toEnd(['sh', '-c', `for i in $(seq 400); do /bin/true ${'ab'.repeat(100)}; done`]);
  await agent.says(/the profile's processes take too long to match/);
  assert.equal((await agent.toEnd(['workload', '-u', 'never', 'fork', '50'])).status, 'SIGKILL');
});

test('started as a login shell, it runs the shell of that name', async () => {
  for (const argv0 of ['-bash', '-/bin/bash', '/bin/-bash']) {
    const { stdout, stderr } = await runToEnd([FORKFENCE], { argv0, input: 'echo $SHELL', env: { PATH: process.env.PATH } });
    assert.equal(stdout, 'bash\n', stderr);
  }
});
