// The streams themselves: back-pressure, kinds of descriptor, and the ways a session ends.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import {
  FIXTURE_SERVER, FORKFENCE, Process, RawSession, Scratch, assertUntouched, forkfence, runToEnd, waitFor,
} from './lib/index.js';

const MIB = 2 ** 20;
const sh = (script, ...args) => ['sh', '-c', script, 'sh', ...args];
const run = (script, options) => forkfence(['run', '--', ...sh(script)], options);
const note = (n) => `{"jsonrpc":"2.0","method":"note","params":{"n":${n},"pad":"${'a'.repeat(1000)}"}}`;
const notes = (count) => Array.from({ length: count }, (_, n) => note(n));
const bytesRead = ({ pid }) => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1]);

/** Waits until the gate has begun to relay and has then stopped reading, and gives how much it read. */
async function settled(gate) {
  let last = 0;
  let unchanged = 0;
  await waitFor('the gate to stop reading', () => {
    const now = bytesRead(gate);
    unchanged = now === last && now > 65536 ? unchanged + 1 : 0;
    last = now;
    return unchanged > 40;
  });
  return last;
}

test('a server that does not read holds the client back, and nothing is lost', async (t) => {
  const scratch = new Scratch();
  const server = sh('until [ -e "$1" ]; do sleep 0.05; done; exec cat', scratch.path('go'));
  const session = RawSession.open(t, { server, scratch });
  const lines = notes(16_000);
  session.send(lines.join('\n'));
  assert.ok((await settled(session.gate)) < 4 * MIB);
  scratch.write('go');
  await waitFor('every line', () => session.lines.length === lines.length);
  assert.ok(session.lines.every((line, n) => line === lines[n]));
});

test('a client that does not read holds the server back, and nothing is lost', async (t) => {
  const session = RawSession.open(t, { server: sh('seq -f %01000g 16000; exec cat') });
  session.child.stdout.pause();
  assert.ok((await settled(session.gate)) < 4 * MIB);
  session.child.stdout.resume();
  await waitFor('every line', () => session.lines.length === 16_000);
  assert.ok(session.lines.every((line, n) => Number(line) === n + 1));
});

test("a client that does not read the gate's own answers is held back too", async (t) => {
  const session = RawSession.open(t, { server: ['cat'] });
  session.child.stdout.pause();
  session.send(Array(80_000).fill('x'.repeat(99)).join('\n'));
  assert.ok((await settled(session.gate)) < 4 * MIB);
  session.child.stdout.resume();
  await waitFor('every answer', () => session.lines.length === 80_000);
});

for (const [kind, script] of [
  ['files', '"$1" run -- cat <"$2" >"$2.out"; cat "$2.out"'],
  ['pipes', 'cat "$2" | "$1" run -- cat | cat'],
]) {
  test(`stdin and stdout may be ${kind}, and a last line needs no LF`, async () => {
    const text = notes(500).join('\n');
    const { stdout } = await runToEnd(sh(script, FORKFENCE, new Scratch().write('in', text)));
    assert.ok(stdout === text);
  });
}

test('stdin and stdout may be /dev/null', async () => {
  const result = await runToEnd(sh('"$1" run -- sh -c "cat; echo x; exit 4" </dev/null >/dev/null', FORKFENCE));
  assert.deepEqual([result.status, result.stderr], [4, '']);
});

test('descriptors that others share are never made non-blocking', async () => {
  const server = 'grep -h ^flags /proc/$PPID/fdinfo/0 /proc/$PPID/fdinfo/1';
  const { stdout } = await runToEnd(sh('true | "$1" run -- sh -c "$2" | cat', FORKFENCE, server), {
    env: { PATH: process.env.PATH },
  });
  assert.deepEqual(stdout.match(/\d+/g).map((flags) => parseInt(flags, 8) & 0o4000), [0, 0]);
});

test("the server's stderr and exit status pass through", async () => {
  assert.deepEqual(await run('echo out; echo err >&2; exit 7'), {
    status: 7, signal: null, stdout: 'out\n', stderr: 'err\n',
  });
});

test('the gate dies of the signal that killed the server', async () => {
  assert.equal((await run('kill -USR1 $$')).signal, 'SIGUSR1');
});

test('the server starts with no signal blocked or ignored', async () => {
  const { stdout } = await forkfence(['run', '--', 'grep', '-E', '^Sig(Blk|Ign)', '/proc/self/status']);
  // glibc lets no program reset signals 32 and 33, which make leaves ignored.
  assert.match(stdout, /^SigBlk:\t0+\nSigIgn:\t0+[01]?[08]0{7}\n$/);
});

test('a command that cannot be run exits with 126, and one that is missing with 127', async () => {
  assert.equal((await forkfence(['run', '--', new Scratch().write('plain')])).status, 126);
  assert.equal((await forkfence(['run', '--', 'no-such-server'])).status, 127);
});

test('what the server writes after the end of its input is relayed', async () => {
  assert.equal((await run('cat; sleep 0.2; echo bye')).stdout, 'bye\n');
});

test("the gate does not wait for a job that holds the server's stdout", async (t) => {
  const session = RawSession.open(t, { server: sh('sleep 19 & echo last; exit 3') });
  await session.gate.gone();
  assert.equal((await session.exited).status, 3);
  assert.equal(await session.nextLine(), 'last');
});

for (const [how, end] of [
  ['closes stdout', (session) => session.child.stdout.destroy()],
  ['closes stdin behind input that the server never reads', (session) => session.child.stdin.end(notes(200).join('\n'))],
]) {
  test(`the session ends when the client ${how}`, async (t) => {
    const session = RawSession.open(t, { server: sh('echo up; exec sleep 19') });
    await session.nextLine();
    end(session);
    await session.gate.gone();
    assert.equal((await session.exited).signal, 'SIGTERM');
  });
}

test('a launcher is not charged to a call that comes before the server is up', async (t) => {
  const scratch = new Scratch();
  const launcher = 'until [ -e "$1" ]; do sleep 0.01; done; shift; true | cat | cat; exec "$@"';
  const server = sh(launcher, scratch.path('go'), ...FIXTURE_SERVER);
  const session = RawSession.open(t, { server, scratch, flags: ['--limit', 'processes=1'] });
  const result = session.call('work');
  await session.audit.event('call.start');
  scratch.write('go');
  assertUntouched(await result);
  await session.close();
  assert.deepEqual(session.audit.events('process.exit').filter(({ call }) => call), []);
});

const FUGITIVE = sh(`(setsid sh -c 'trap "" TERM; echo $$; exec sleep 19' &); exec cat`);

test('with --no-probe the gate itself ends a process that left the tree', async (t) => {
  const session = RawSession.open(t, { server: FUGITIVE, flags: ['--no-probe'] });
  const fugitive = new Process(Number(await session.nextLine()));
  assert.ok(fugitive.alive);
  assert.equal((await session.close()).status, 0);
  assert.ok(!fugitive.alive);
});

test('a child that the gate inherited is no part of the session', async (t) => {
  const { stdout } = await runToEnd(sh('sleep 19 >&- 2>&- & echo $!; exec "$1" run --no-probe -- cat', FORKFENCE));
  const bystander = new Process(Number(stdout));
  t.after(() => bystander.kill());
  assert.ok(bystander.alive);
});

test('when the daemon dies the gate says so, ends the session and fails', async (t) => {
  const session = RawSession.open(t, { server: FUGITIVE });
  const fugitive = new Process(Number(await session.nextLine()));
  const isDaemon = ({ pid }) => readFileSync(`/proc/${pid}/comm`, 'utf8').startsWith('forkfence');
  session.gate.descendants().filter(({ alive }) => alive).find(isDaemon).kill();
  assert.equal((await session.exited).status, 1);
  assert.ok(!fugitive.alive);
  await waitFor('the reason', () => /daemon has died/.test(session.stderr));
});
