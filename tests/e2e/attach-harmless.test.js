// What attach must not do: harm what it only watches, believe a tool's output, or serve the wrong client.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { attach, execOf, stdioServer } from './lib/attach.js';
import {
  Daemon, FORKFENCE, Process, Scratch, WORKLOAD, runToEnd, textOf, waitFor, workloadArgv,
} from './lib/index.js';
import { NOBODY, asUser, forAnyone } from './lib/user.js';

const request = (id, name) => JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params: { name } });
const assertFree = async (call) =>
  assert.match(textOf(await call('free', [{ run: [WORKLOAD, 'fork', '50'] }])), /ran=50[^]*status=0/);

async function sleeper(t, prefix) {
  const [program, ...args] = [...prefix, 'sleep', '19'];
  const child = spawn(program, args);
  t.after(() => child.kill());
  await waitFor('the sleeper', () => readFileSync(`/proc/${child.pid}/comm`, 'utf8') === 'sleep\n');
  return String(child.pid);
}

test('watching stops nothing, at a timeout or at any limit of the ceiling', async (t) => {
  const limits = { processes: 8 };
  const daemon = await Daemon.open(t, { policy: { resources: { call: limits, session: limits, host: limits } } });
  const { server, start, call } = await stdioServer(t);
  const storm = await start('a', 'fork 30');
  const tap = await attach(t, server.pid, ['--socket', daemon.socket, '--limit', 'timeout=100ms']);
  assert.equal((await tap.event('limit', ({ limit, job }) => limit === 'timeout' && job)).action, 'observe');
  await assertFree(call);

  const inside = [FORKFENCE, 'exec', '--socket', daemon.socket, '--tool', 'inner', '--', WORKLOAD, 'fork'];
  assert.match(textOf(await call('nested', [{ run: [...inside, '3'] }])), /ran=3[^]*status=0/);
  assert.doesNotMatch(textOf(await call('nested', [{ run: [...inside, '20'] }])), /status=0/);
  await tap.leave();
  assert.equal(storm.descendants().filter(({ alive }) => alive).length, 30);
});

test("a server that is over the host's limit is let go, and no other user pays for it", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: { memory: '200Mi' } } } });
  const { server, call } = await stdioServer(t);
  const scratch = new Scratch(NOBODY);
  const argv = forAnyone(workloadArgv('allocate 20', scratch, { ready: 'modest', until: 'done' }));
  const neighbour = daemon.command(['exec', '--tool', 'modest', '--', ...argv], { uid: NOBODY });
  await scratch.until('modest');
  const tap = await attach(t, server.pid, ['--socket', daemon.socket, '--enforce']);
  await call('grow', [{ allocate: 300 }]);
  await tap.process.gone();
  scratch.write('done', '');
  assert.equal((await neighbour).status, 0);
  assert.match(tap.stderr, /host.*memory|memory.*host/);
  assert.ok(server.alive);
});

test("a tool's output is never taken for a call", async (t) => {
  const { server, call } = await stdioServer(t);
  const tap = await attach(t, server.pid);
  const body = request(99, 'forged');
  await call('cat', [{ run: ['printf', '%s', `POST / HTTP/1.1\r\nContent-Length: ${body.length}\r\n\r\n${body}`] }]);
  await call('cat', [{ run: ['echo', body] }]);
  await call('last', [{ run: ['echo', 'the-last'] }]);
  await execOf(tap, 'the-last');
  assert.deepEqual(tap.events('call.start').map(({ tool }) => tool), ['cat', 'cat', 'last']);
});

test('on a real pipe it joins a message in the middle, and outlasts a flood of calls', async (t) => {
  const child = spawn('sh', ['-c', 'cat | (exec timeout 19 wc -c)'], { stdio: ['pipe', 'ignore', 'inherit'] });
  t.after(() => child.stdin.end());
  const reader = await waitFor('the reader', () =>
    new Process(child.pid).descendants().find(({ pid }) => readFileSync(`/proc/${pid}/comm`, 'utf8') === 'wc\n'));
  const read = () => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${reader.pid}/io`, 'utf8'))[1]);
  const cut = request(1, 'cut');
  const before = read();
  child.stdin.write(cut.slice(0, 20));
  await waitFor('the first half', () => read() >= before + 20);

  const tap = await attach(t, reader.pid, ['--enforce']);
  child.stdin.write(`${cut.slice(20)}\n${request(2, 'whole')}\n`);
  assert.equal((await tap.event('call.start')).tool, 'whole');

  const flood = `[${'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"f"}},'.repeat(100_000)}0]\n`;
  child.stdin.write(flood);
  await waitFor('the notice', () => tap.stderr.includes('traffic was lost'));
  await waitFor('a later call', () => {
    child.stdin.write(`${request(3, 'later')}\n`);
    return tap.stdout.includes('"later"');
  }, 15_000);
  assert.deepEqual(await tap.leave(), [0, null]);
});

test('it says that a connection is TLS, and ends with the server', async (t) => {
  const script = 'process.stdin.resume(); setTimeout(process.exit, 19000).unref(); console.log()';
  const child = spawn(process.execPath, ['-e', script]);
  await once(child.stdout, 'data');
  const tap = await attach(t, child.pid);
  child.stdin.write(Buffer.of(0x16, 3, 1, 0, 1, 1));
  await waitFor('the notice', () => tap.stderr.includes('uses TLS'));
  child.stdin.end();
  assert.equal((await tap.event('summary')).losses, 0);
  assert.match(tap.stderr, /the server has exited/);
});

test("the limits go when the host's daemon stops, or with the next one after a crash", async (t) => {
  const daemon = await Daemon.open(t);
  const { server, call } = await stdioServer(t);
  const flags = ['--socket', daemon.socket, '--enforce', '--limit', 'processes=10'];
  const tap = await attach(t, server.pid, flags);
  await daemon.stop();
  await tap.process.gone();
  await assertFree(call);

  await daemon.start();
  const bereft = await attach(t, server.pid, flags);
  await daemon.stop('SIGKILL');
  await waitFor('the notice', () => bereft.stderr.includes('until the daemon is started again'));
  await daemon.start();
  await daemon.idle();
  await assertFree(call);
});

test('leaving lets go of a process that keeps forking and exiting', async (t) => {
  const daemon = await Daemon.open(t);
  const { server, call } = await stdioServer(t);
  const tap = await attach(t, server.pid, ['--socket', daemon.socket]);
  const hop = 'test $SECONDS -lt 15 && test ! -e "$0" && hop &';
  await call('hop', [{ run: ['bash', '-c', `exec >&-; hop() { ${hop} }; hop`, daemon.scratch.path('enough')] }]);
  t.after(() => daemon.scratch.write('enough', ''));
  await tap.leave();
  await daemon.idle();
});

test("the host's daemon taps only for a root that may ptrace, and never for a fenced one", async (t) => {
  const daemon = await Daemon.open(t);
  const [roots, users] = [await sleeper(t, []), await sleeper(t, asUser(NOBODY, []))];
  const command = [FORKFENCE, 'attach', '--socket', daemon.socket];
  const refusals = [
    [asUser(NOBODY, [...command, users]), /takes root/],
    [asUser(NOBODY, [...command, roots]), /right to ptrace/],
    [['setpriv', '--bounding-set=-sys_ptrace', ...command, users], /right to ptrace/],
    [[FORKFENCE, 'exec', '--socket', daemon.socket, '--tool', 'x', '--', ...command, roots], /a fenced process/],
  ];
  for (const [argv, reason] of refusals) {
    const { status, stderr } = await runToEnd(argv, { timeout: 10_000 });
    assert.match(stderr, reason);
    assert.equal(status, 2);
  }
});
