// Servers that a `fence` rule with `as: server` takes. Each rule names only a program in the test's own directory.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, copyFileSync, existsSync, readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { MIB, connect, fixture } from './lib/attach.js';
import { Daemon, SHELL_SERVER, Scratch, WORKLOAD, textOf, waitFor } from './lib/index.js';

const LIMITS = {
  resources: { call: { processes: 8 } },
  tools: { small: { resources: { processes: 3 } }, big: { resources: { processes: 40 } } },
};
const SDK_SERVER = `'${process.execPath}' '${fixture('tapped-server.js')}'`;

const forks = (count) => `exec '${WORKLOAD}' fork ${count}`;
const storm = (count) => `exec '${WORKLOAD}' -u /never fork ${count}`;
const line = (message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;
const callLine = (id, name, command) => line({ id, method: 'tools/call', params: { name, arguments: { command } } });
const ceiling = (program, policy = LIMITS) => ({ ...policy, fence: [{ program, users: ['root'], as: 'server' }] });

function script(text) {
  const path = new Scratch().write('server', `#!/bin/sh\n${text}\n`);
  chmodSync(path, 0o755);
  return path;
}

/** A launcher that runs some commands first, and stays as the server's parent. */
const launcher = (mode) => script(`here=$(dirname "$0" | cat)\n${SDK_SERVER} ${mode}\nexit $?`);

function copyOf(program) {
  const path = new Scratch().path('server');
  copyFileSync(program, path);
  return path;
}

/** A daemon, and ways to start the program. What they start ends before the daemon does. */
async function fenced(t, program, policy = ceiling(program), flags = []) {
  const closers = [];
  const early = { after: (end) => closers.push(end) };
  t.after(() => Promise.all(closers.map((end) => end())));
  const daemon = await Daemon.open(t, { policy, flags });
  async function open(transport = new StdioClientTransport({ command: program })) {
    const client = await connect(early, transport);
    const call = async (name, command, more) => textOf(await client.callTool({ name, arguments: { command, ...more } }));
    return { client, call };
  }
  function start() {
    const child = spawn(program, { stdio: ['pipe', 'pipe', 'inherit'] });
    early.after(() => child.kill('SIGKILL'));
    return child;
  }
  return { daemon, audit: daemon.audit, open, start };
}

const said = (daemon, pattern, timeout) =>
  waitFor(String(pattern), () => pattern.test(daemon.stderr), timeout).catch(() => assert.fail(daemon.stderr));

const gatesOf = (daemon) => daemon.process.descendants().filter((child) => child.alive);

const gateAfter = (daemon, earlier) => waitFor('a rule gate', () => gatesOf(daemon).find(({ pid }) => pid !== earlier?.pid));

const toolOf = (audit, { call }) => audit.events('call.start', { call })[0]?.tool;
const endings = (audit) => audit.events('call.end').map((end) => `${toolOf(audit, end)} ${end.outcome}`).sort();
const stops = (audit) => audit.events('limit').map((limit) => [toolOf(audit, limit), limit.max, limit.action]);
const sawEndOf = async (audit, tool) => audit.event('call.end', { call: (await audit.event('call.start', { tool })).call });

async function assertLimitsByTool(audit, call, label = '') {
  const before = stops(audit).length;
  assert.match(await call('big', forks(30)), /ran=30/, label);
  await call('small', storm(5));
  await call('other', storm(30));
  await waitFor('two stops', () => stops(audit).length >= before + 2);
  assert.deepEqual(stops(audit).slice(before), [['small', 3, 'kill'], ['other', 8, 'kill']], label);
}

test("behind a launcher, each call is named, logged and held to its tool's limits", async (t) => {
  const { daemon, audit, open } = await fenced(t, launcher('stdio'));
  const { client, call } = await open();
  await assertLimitsByTool(audit, call);
  await call('padded', 'true', { padding: MIB });
  await client.close();
  await audit.event('session.end');
  assert.deepEqual(audit.events('call.start').map(({ tool }) => tool), ['big', 'small', 'other', 'padded']);
  assert.deepEqual(endings(audit), ['big ok', 'other stopped', 'padded ok', 'small stopped']);
  assert.match(daemon.stderr, /the tap is ready .*(on BPF trampolines|every system call .* adds about \d+ ns to each)/);
});

test('over HTTP it does the same', async (t) => {
  const { audit, open, start } = await fenced(t, script(`exec ${SDK_SERVER}`));
  const port = Number(await once(start().stdout, 'data'));
  for (const path of ['json', 'events']) {
    const { call } = await open(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/${path}`)));
    await assertLimitsByTool(audit, call, path);
  }
});

test('the first call of a server that starts at once is seen, even if the server is gone before its gate comes', async (t) => {
  const { daemon, audit, start } = await fenced(t, copyOf(SHELL_SERVER));
  daemon.process.kill('SIGSTOP');
  const [quick, stormy] = [start(), start()];
  async function ask(server, lines) {
    let printed = '';
    server.stdout.on('data', (data) => (printed += data));
    server.stdin.write(lines);
    const ending = await waitFor('the answer', () => /(status|signal)=\d+/.exec(printed)?.[0]);
    server.stdin.end();
    await once(server, 'exit');
    return ending;
  }
  assert.equal(await ask(quick, line({ id: 1, method: 'initialize', params: {} }) + callLine(2, 'quick', 'true')), 'status=0');
  assert.equal(await ask(stormy, callLine(1, 'stormy', storm(30))), 'signal=9');
  daemon.process.kill('SIGCONT');
  await waitFor('both ends', () => audit.events('session.end').length === 2);
  assert.deepEqual(endings(audit), ['quick ok', 'stormy stopped']);
  assert.deepEqual(stops(audit), [['stormy', 8, 'kill']]);
});

test('what a tool prints is never taken for a call', async (t) => {
  const { audit, open } = await fenced(t, launcher('stdio'));
  const { client, call } = await open();
  await call('echo', `printf %s '${callLine(9, 'big', 'true')}'`);
  await client.close();
  await audit.event('session.end');
  assert.deepEqual(audit.events('call.start').map(({ tool }) => tool), ['echo']);
});

test('the rule gate has no capability, and the session outlives it', async (t) => {
  const { daemon, audit, open } = await fenced(t, launcher('stdio'));
  const { call } = await open();
  await call('first', 'true');
  await sawEndOf(audit, 'first');
  const gate = await gateAfter(daemon);
  const status = readFileSync(`/proc/${gate.pid}/status`, 'utf8');
  assert.match(status, /CapPrm:\t0{16}\nCapEff:\t0{16}\n/);
  assert.doesNotMatch(status, /Uid:\t0\t/);
  gate.kill('SIGKILL');
  await gateAfter(daemon, gate);
  await assertLimitsByTool(audit, call);
  assert.equal(audit.events('session.start').length, 1);
});

test('a server that starts while no daemon runs has its start ended by its next call', async (t) => {
  const { daemon, audit, open } = await fenced(t, launcher('stdio'));
  await daemon.stop('SIGKILL');
  const { call } = await open();
  await daemon.start();
  await said(daemon, /the server has started processes before it had a tap/);
  await gateAfter(daemon);
  await assertLimitsByTool(audit, call);
});

for (const signal of ['SIGTERM', 'SIGKILL']) {
  test(`after ${signal} to the daemon the limits hold, and the next daemon taps the server again`, async (t) => {
    const { daemon, audit, open } = await fenced(t, launcher('stdio'));
    const { call } = await open();
    await call('first', 'true');
    await sawEndOf(audit, 'first');
    await daemon.stop(signal);
    assert.doesNotMatch(await call('other', storm(60)), /ran=60/);
    await daemon.start();
    await audit.event('limit');
    await gateAfter(daemon);
    await assertLimitsByTool(audit, call);
    const ids = audit.events('call.start').map(({ call: id }) => id);
    assert.equal(new Set(ids).size, 4);
    assert.equal(audit.events('session.start').length, 1);
  });
}

test('a server that ran before its rule is tapped, and is let go with the rule', async (t) => {
  const program = copyOf(SHELL_SERVER);
  const { daemon, audit, open } = await fenced(t, program, LIMITS);
  const { call } = await open();
  const links = () => readdirSync(`/proc/${daemon.process.pid}/fd`).filter((fd) => {
    try {
      return /bpf.link/.test(readlinkSync(`/proc/${daemon.process.pid}/fd/${fd}`));
    } catch {
      return false;
    }
  }).length;
  const idleLinks = links();
  await daemon.reload(ceiling(program));
  await gateAfter(daemon);
  await assertLimitsByTool(audit, call);
  await daemon.reload(LIMITS);
  await audit.event('session.end');
  assert.match(await call('small', forks(30)), /ran=30/);
  await waitFor('the tap to be unloaded', () => links() === idleLinks);
});

test("the ceiling's denials and counters stop a call's processes, and the log says that they cannot block it", async (t) => {
  const program = launcher('stdio');
  const tools = { evil: { action: 'deny' }, rare: { rate_limit: '1/hour' }, lone: { serial: true } };
  const { daemon, audit, open } = await fenced(t, program, ceiling(program, { tools }));
  const { call } = await open();
  assert.equal(await call('evil', 'sleep 15; echo ran'), '');
  assert.equal(await call('rare', 'echo ran'), 'ran\n');
  assert.equal(await call('rare', 'sleep 15; echo ran'), '');
  await waitFor('three calls', () => audit.events('call.start').length === 3);
  assert.deepEqual(audit.events('call.start', { decision: 'deny' }).map(({ rule }) => rule),
    ['ceiling.tools.evil.action', 'ceiling.tools.rare.rate_limit']);
  assert.match(daemon.stderr, /a tap cannot block a call.*these rules: tools.evil.action, tools.rare.rate_limit\n/);
  assert.match(daemon.stderr, /these rules are not enforced: tools.lone.serial\n/);
});

test('forty servers share the tap, each sees only its own calls, and one that floods loses only its own', async (t) => {
  const { daemon, audit, open } = await fenced(t, copyOf(SHELL_SERVER));
  const flooder = await open();
  await flooder.call('first', 'true');
  await sawEndOf(audit, 'first');
  const gate = await gateAfter(daemon);
  const servers = [];
  for (let count = 2; count <= 40; count++) {
    servers.push(await open());
    await waitFor('its gate', () => gatesOf(daemon).length === count);
  }
  gate.kill('SIGSTOP');
  for (let round = 0; round < 3; round++) await flooder.call('flood', 'true', { padding: MIB });
  await Promise.all(servers.map(({ call }, index) => call(`tool${index}`, 'true')));
  gate.kill('SIGCONT');
  await said(daemon, /traffic was lost/);
  await Promise.all(servers.map((_, index) => sawEndOf(audit, `tool${index}`)));
  const flooded = audit.events('call.start', { tool: 'first' })[0].session;
  const others = audit.events('call.start').filter(({ session }) => session !== flooded);
  assert.equal(others.length, 39);
  assert.equal(new Set(others.map(({ session }) => session)).size, 39);
  assert.deepEqual([...new Set(daemon.stderr.match(/\w+(?=: some of the server's traffic was lost)/g))], [flooded]);
});

test('a call that went by unseen has the limits of the loosest tool, also where resources.call sets none', async (t) => {
  const program = copyOf(SHELL_SERVER);
  const { daemon, audit, open } = await fenced(t, program, ceiling(program, { tools: { big: { resources: { processes: 600 } } } }));
  const { call } = await open();
  await call('first', 'true');
  await sawEndOf(audit, 'first');
  const gate = await gateAfter(daemon);
  const scratch = new Scratch();
  gate.kill('SIGSTOP');
  for (let round = 0; round < 3; round++) await call('flood', 'true', { padding: MIB });
  const result = call('big', `: >'${scratch.path('begun')}'; exec '${WORKLOAD}' -w '${scratch.path('go')}' fork 550`, { padding: MIB });
  await waitFor('the call to begin', () => existsSync(scratch.path('begun')));
  gate.kill('SIGCONT');
  await audit.event('call.start', { tool: '(unseen)' });
  await waitFor('its process in the log', () => audit.events('process.exec').some(({ argv }) => argv.includes('550')));
  scratch.write('go', '');
  assert.match(await result, /ran=550/);
});

describe("what waits for one of the daemon's timers", { concurrency: true }, () => {
  test('with no gate, each job gets resources.call, and the log says so', async (t) => {
    const { daemon, audit, open } = await fenced(t, launcher('stdio'));
    const { call } = await open();
    await waitFor('the daemon to give up', () => {
      gatesOf(daemon).forEach((gate) => gate.kill('SIGKILL'));
      return daemon.stderr.includes("nothing reads the server's tap for now");
    });
    await call('big', storm(30));
    assert.equal((await audit.event('limit')).max, 8);
    await said(daemon, /the server's tap is being read now/, 90_000);
    await assertLimitsByTool(audit, call);
  });

  test("beyond a user's --max-sessions a server has resources.call, and gets its tap once there is room", async (t) => {
    const program = copyOf(SHELL_SERVER);
    const { daemon, audit, open } = await fenced(t, program, ceiling(program), ['--max-sessions', '1']);
    const [first, second] = [await open(), await open()];
    await said(daemon, /the server gets no tap for now/);
    assert.equal(await second.call('big', storm(30)), 'signal=9');
    assert.deepEqual([(await audit.event('limit')).max, audit.events('call.start').length], [8, 0]);
    await first.client.close();
    await said(daemon, /the server's tap is being read now/, 25_000);
    await assertLimitsByTool(audit, second.call);
  });

  test('a server that never speaks is held to resources.call after 30 s, with or without a daemon', async (t) => {
    const silent = () => fenced(t, script('while read -r command; do sh -c "$command"; echo status=$?; done'));
    const [alone, watched] = [await silent(), await silent()];
    await alone.daemon.stop('SIGKILL');
    const servers = [alone.start(), watched.start()];
    async function run(server, command) {
      let printed = '';
      server.stdout.on('data', (data) => (printed += data)).resume();
      server.stdin.write(`${command}\n`);
      return Number(await waitFor('the status', () => /status=(\d+)/.exec(printed)?.[1]));
    }
    assert.deepEqual(await Promise.all(servers.map((server) => run(server, forks(30)))), [0, 0]);
    await said(watched.daemon, /has shown no MCP message in 30 s/, 45_000);
    assert.deepEqual(await Promise.all(servers.map((server) => run(server, storm(30)))), [137, 137]);
    assert.equal((await watched.audit.event('limit')).max, 8);
  });
});
