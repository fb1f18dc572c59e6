import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { test } from 'node:test';
import { stdioServer } from './lib/attach.js';
import {
  Cloud, Daemon, FORKFENCE, NOBODY, Process, STRANGER, Scratch, Session, asUser, assertDenied, assertStopped,
  assertUntouched, callLimits, forAnyone, forkfence, workloadArgv,
} from './lib/index.js';
import { Terminal } from './lib/terminal.js';

const topOf = (t, daemon, { uid, ...options } = {}) =>
  new Terminal(t, asUser(uid, [FORKFENCE, 'top', '--socket', daemon.socket]), options);

/** A call whose processes wait for the file "done". */
async function busy(session, tool, mode) {
  const argv = forAnyone(workloadArgv(mode, session.scratch, { ready: tool, until: 'done' }));
  const result = session.call(tool, { steps: [{ run: argv }] });
  return { result, job: await Process.announced(session.scratch, tool) };
}

function stateDirectory() {
  const state = new Scratch().path('state');
  mkdirSync(state, 0o700);
  return state;
}

test('it shows a tree with usage against limits, sorts it, kills a call, and lists the stops', async (t) => {
  const daemon = await Daemon.open(t);
  const { policy } = callLimits({ processes: 4, memory: '128MiB', timeout: '10m' });
  const session = await daemon.session({
    uid: NOBODY, flags: ['--name', 'shell'], policy: { ...policy, tools: { wipe: { action: 'deny' } } },
  });
  assertStopped(await session.work('fork 20'), 'processes');
  for (let i = 0; i < 2; i++) assertDenied(await session.call('wipe'));
  const crowd = await busy(session, 'crowd', 'fork 3');
  const hog = await busy(session, 'hog', 'allocate 40');
  const top = topOf(t, daemon, { uid: NOBODY });

  const screen = await top.shows(/1 session, 2 calls, 6 processes[^]*hog[^]*crowd/);
  assert.match(screen, /^>nobody: shell .* 6\/\d+ +\S+ +open$/m);
  assert.match(screen, /^ {3}#5 hog +\d+s\/10m +\S+ +1\/4 +4\dM\/128M +running\n {5}\d+ workload .* 4\dM +match$/m);
  assert.match(screen, new RegExp(`^ {5}${crowd.job.pid} workload.*(\n {7}\\d+ workload.*){3}`, 'm'));
  assert.match(screen, /STOPS \(2\)\n deny +shell #3 wipe: tools.wipe.action \(2 times\) +\d+s ago\n kill +shell #1 work: processes limit of 4 /);
  assert.ok(top.text('-e').includes('\x1b[31m       4/4'), 'a call at its limit is red');
  assert.doesNotMatch(await topOf(t, daemon, { uid: STRANGER }).shows(/Nothing is running/), /shell|STOPS/);

  top.press('p', 's', 's', 's', 's');
  await top.shows(/\*PROCESSES.*\n.*shell.*\n.*crowd.*\n.*hog/);
  top.press('Down', 'k');
  await top.shows(/Kill the call \w+-4 \(crowd\)\?/);
  top.press('n', 'Down', 'k');
  await top.shows(/Kill the call \w+-5 \(hog\)\?/);
  top.press('y');
  assertStopped(await hog.result, 'an operator');
  await top.shows(/1 call,[^]*kill +shell #5 hog: an operator stopped it/);
  session.scratch.write('done');
  assertUntouched(await crowd.result);
  top.press('q');
  await top.restored(0);
});

test("it approves only what has been shown to its end, denies, and keeps other people's text harmless", async (t) => {
  const state = stateDirectory();
  const policy = { all_tools: { action: 'require_approval' } };
  const session = await Session.open(t, { policy, flags: ['--state', state, '--name', '\x1b]2;owned\x07日本'] });
  const approved = session.call('\x1b[2Jdeploy', { text: 'x'.repeat(3000), last: 'rm -rf' });
  const denied = session.call('wipe', { path: '/srv' });
  const top = new Terminal(t, [FORKFENCE, 'top', '--state', state], { env: { NO_COLOR: '1' } });

  await top.shows(/APPROVAL \(2\)\n root: \\x1b]2;owned\\x07日本: \\x1b\[2Jdeploy {"text":"x+\.\.\. +[\d.]+m left\n.* wipe {"path":"\/srv"}/);
  assert.doesNotMatch(top.text('-e'), /\[(\d+;)*3[0-7]m/);
  assert.doesNotMatch(top.tmux('display-message', '-p', '#{pane_title}'), /owned/);
  top.press('a', 'y');
  await top.shows(/arguments +{"text":"x+\n[^]*There is more/);
  top.press('End');
  await top.shows((text) => /Approve \w+-1/.test(text) && text.replace(/\n +/g, '').includes('"last":"rm -rf"}'));
  assert.deepEqual(session.receivedCalls(), []);
  top.press('y');
  assertUntouched(await approved);
  await top.shows(/APPROVAL \(1\)/);
  top.press('d');
  await top.shows(/Deny \w+-2 \(wipe\)\?/);
  top.press('y', 'q');
  assertDenied(await denied);
  await top.restored(0);
});

test('it lists a sandbox under its session, and has it destroyed', async (t) => {
  const cloud = await Cloud.open(t);
  const state = stateDirectory();
  const vm = {
    create: { tool: 'cloud_sandbox_create', id: 'result.id' },
    destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' },
    ttl: '1h',
  };
  const session = await Session.open(t, { policy: { sandboxes: { vm } }, server: cloud.server, flags: ['--state', state] });
  await session.call('cloud_sandbox_create');
  const top = new Terminal(t, [FORKFENCE, 'top', '--state', state]);

  await top.shows(/1 sandbox\n[^]*^ {3}sandbox vm vm-1 +\d+s\/1h +live$/m);
  top.press('End', 'k');
  await top.shows(/Destroy vm-1 \(vm\)\?/);
  top.press('y');
  await cloud.empty();
});

test('it follows a resize, outlives its daemon, and restores the terminal on a signal', async (t) => {
  const daemon = await Daemon.open(t);
  const top = topOf(t, daemon);
  await top.shows(/Nothing is running/);
  for (const [columns, rows, pattern] of [[120, 30, /^.{109}STATE$/m], [3, 2, /^/], [50, 8, /^ NAME +\*MEMORY +STATE\n(.*\n){5} q quit/m]]) {
    top.tmux('resize-window', '-x', `${columns}`, '-y', `${rows}`);
    await top.shows(pattern);
  }
  top.tmux('resize-window', '-x', '80', '-y', '24');
  await daemon.stop();
  await top.shows(/A daemon does not answer[^]*cannot reach a daemon/);
  await daemon.start();
  await top.shows(/Nothing is running/);

  const others = [topOf(t, daemon), topOf(t, daemon)];
  for (const other of others) await other.shows(/Nothing is running/);
  daemon.process.kill('SIGSTOP');
  top.press('Space');
  (await top.process()).kill('SIGTERM');
  await top.restored(143);
  others[0].press('C-c');
  await others[0].restored(130);
  const orphan = await others[1].process();
  await others[1].close();
  await orphan.gone();
});

test('attach --top shows a running server, and leaves it as it was', async (t) => {
  const { server, start, call, scratch } = await stdioServer(t);
  const old = await start('old', 'idle');
  const argv = [FORKFENCE, 'attach', '--top', '--enforce', '--limit', 'processes=8', '--state', stateDirectory(), `${server.pid}`];
  const top = new Terminal(t, argv, { env: { LC_ALL: 'C', TERM: 'xterm' } });

  await top.shows(new RegExp(`${old.pid} .* preexisting[^]*attached to process ${server.pid}`), 30_000);
  await call('stürm', [{ run: workloadArgv('fork 30', scratch) }]);
  await top.shows(/kill .*st\\u00fcrm: processes limit of 8/);
  top.press('q');
  assert.match(await top.restored(0), /attached to process[^]*PEAK PROCESSES[^]*stürm/);
  assert.ok(server.alive && old.alive);

  const again = new Terminal(t, argv);
  await again.shows(/preexisting/, 30_000);
  server.kill('SIGTERM');
  assert.match(await again.restored(0), /the server has exited/);
});

test('it says so when it has no terminal, an unknown one, or no daemon', async (t) => {
  const nowhere = new Scratch().path('socket');
  const piped = await forkfence(['top', '--socket', nowhere]);
  assert.equal(piped.status, 2);
  assert.match(piped.stderr, /top needs a terminal/);
  assert.match(await new Terminal(t, [FORKFENCE, 'top', '--socket', nowhere]).restored(2), /cannot reach a daemon/);
  for (const TERM of ['dumb', 'no-such-terminal']) {
    const top = new Terminal(t, [FORKFENCE, 'top', '--state', stateDirectory()], { env: { TERM } });
    assert.match(await top.restored(2), /cannot draw on the terminal type/);
  }
});
