import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { appendFileSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import {
  Daemon, FORKFENCE, NOBODY, Process, ROOT, STRANGER, Scratch, asUser, forkfence, runToEnd, shellQuote, waitFor,
} from './lib/index.js';
import { callStart, line, sessionStart, wholeCall } from './lib/log.js';

const parse = (text) => text.split('\n').slice(0, -1).map((each) => JSON.parse(each));
const numbered = (...numbers) => numbers.map((n) => line(n, 'lost', null, { count: n })).join('');
const counts = (text) => parse(text).map(({ count }) => count);

function follow(t, args, uid) {
  const [program, ...rest] = asUser(uid, [FORKFENCE, 'events', '--follow', '--json', ...args]);
  const child = spawn(program, rest);
  const follower = { stdout: '', stderr: '', process: new Process(child.pid) };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (data) => (follower[name] += data));
  follower.sees = (text) => waitFor(text, () => follower.stdout.includes(text) && follower.stdout.endsWith('\n'));
  t.after(() => child.kill('SIGKILL'));
  return follower;
}

test('it reads rotated parts in order and once, and merges logs by time', async () => {
  const scratch = new Scratch();
  const log = scratch.write('log', numbered(9));
  scratch.write('log.rotating', numbered(5, 7));
  // A daemon died between storing this part and deleting the one above.
  const newest = scratch.write('log.1.gz', gzipSync(numbered(5, 7)));
  scratch.write('log.3.gz', gzipSync(numbered(1, 3)));
  const read = async (...args) => counts((await forkfence(['events', '--json', ...args], { input: numbered(4, 8) })).stdout);

  assert.deepEqual(await read(log), [1, 3, 5, 7, 9]);
  assert.deepEqual(await read(newest), [5, 7]);
  assert.deepEqual(await read(newest, log, log, '-'), [1, 3, 4, 5, 7, 8, 9]);
});

test('of a log and an earlier copy of it, the longer one is read, in either order', async () => {
  const scratch = new Scratch();
  const all = Array.from({ length: 20 }, (_, i) => i);
  const copy = scratch.write('copy', numbered(...all.slice(0, 15)));
  for (const log of [scratch.write('log', numbered(...all)), scratch.write('packed.gz', gzipSync(numbered(...all)))]) {
    for (const logs of [[copy, log], [log, copy]])
      assert.deepEqual(counts((await forkfence(['events', '--json', ...logs])).stdout), all);
  }
});

test('a byte order mark costs no line, and a file with no event is an error', async () => {
  const scratch = new Scratch();
  const read = (text) => forkfence(['events', '--json', scratch.write('log', text)]);
  const marked = await read(`\ufeff${numbered(1, 2)}`);
  assert.deepEqual([counts(marked.stdout), marked.stderr], [[1, 2], '']);
  assert.equal((await read('')).status, 0);
  for (const text of [Buffer.from(`\ufeff${numbered(1, 2)}`, 'utf16le'), 'default: deny\n']) {
    const { status, stderr } = await read(text);
    assert.equal(status, 2);
    assert.match(stderr, /log has no event: .* in UTF-8/);
  }
});

test('it skips what is torn, foreign, over-long or damaged, and says where', async () => {
  const scratch = new Scratch();
  const foreign = ['Jan 31 kernel: hello', '{"level":"info"}', '[]', numbered(0).replace('"v":1', '"v":2').trim()];
  const log = scratch.write('log', `${foreign.join('\n')}\n${'x'.repeat(5 << 20)}${numbered(0, 2)}${numbered(3).slice(0, 40)}`);
  scratch.write('log.1.gz', gzipSync(numbered(1)).subarray(0, -4));
  const { status, stdout, stderr } = await forkfence(['events', '--json', log]);

  assert.deepEqual([status, counts(stdout)], [0, [1, 2]]);
  for (const warning of [/log.1.gz:2: .*damaged/, /log:1: .*JSON/, /log:2: .*not an event/, /log:4: .*later version/,
    /log:5: .*longer than 2 MiB/, /log:7: .*torn/]) assert.match(stderr, warning);
  const flood = await forkfence(['events', '-'], { input: `${'?\n'.repeat(500)}${numbered(1).trim()}` });
  assert.match(flood.stderr, /^(.*\n){10}.*skipped 500 lines in all\n$/);
  assert.match(flood.stdout, / lost +- count=1\n$/);
});

test('it filters by session, server, tool, event and time, and refuses a filter that it cannot read', async () => {
  const log = new Scratch().write('log', [
    sessionStart(0, 'a'), sessionStart(1, 'b', { name: 'git' }), wholeCall(2, 'a-1', 'build'), callStart(3, 'b-1', 'push'),
    line(4, 'process.exec', 'b', { call: null, candidates: ['b-0', 'b-1'] }), line(5, 'limit', 'a', { call: 'a-1' }),
  ].join(''));
  const seconds = async (...flags) =>
    parse((await forkfence(['events', '--json', log, ...flags])).stdout).map(({ time }) => time.at(-6)).join('');

  assert.equal(await seconds('--session', 'a'), '0225');
  assert.equal(await seconds('--session', 'git'), '134');
  assert.equal(await seconds('--tool', 'build'), '225');
  assert.equal(await seconds('--tool', 'push'), '34');
  assert.equal(await seconds('--event', 'call,limit', '--session', 'shell'), '225');
  assert.equal(await seconds('--since', '2026-01-31T10:00:03+01:00', '--until', '2026-01-31 09:00:04.5'), '34');
  const input = numbered(1) + JSON.stringify({ v: 1, time: new Date(), event: 'lost', count: 2 });
  assert.deepEqual(counts((await forkfence(['events', '--json', '--since', '1h', '-'], { input })).stdout), [2]);
  assert.deepEqual(counts((await forkfence(['events', '--json', '--since', '7d', '-'], { input })).stdout), [2]);
  for (const [flags, cause] of [[['--event', 'call,limits'], /no event "limits"/], [['--since', '2026-02-30'], /--since takes/],
    [[`${log}.none`], /log.none: No such file/], [['--follow', '--until', '1m'], /cannot go with/]]) {
    const { status, stderr } = await forkfence(['events', log, ...flags]);
    assert.equal(status, 2);
    assert.match(stderr, cause);
  }
});

test("--user takes a name or a uid, and goes by a line's owner or else by its session's uid", async () => {
  const log = new Scratch().write('log', [
    sessionStart(0, 'a', { uid: 0 }), sessionStart(1, 'b', { uid: STRANGER }), sessionStart(2, 'c', { uid: 0, owner: STRANGER }),
    callStart(3, 'a-1', 'old'), callStart(4, 'b-1', 'old'), callStart(5, 'c-1', 'new', { owner: STRANGER }),
    line(6, 'kill', 'b', { call: 'b-1', uid: 0 }), callStart(7, 'rotated-1', 'new', { owner: 0 }), callStart(8, 'unknown-1', 'old'),
  ].join(''));
  const seconds = async (user) =>
    parse((await forkfence(['events', '--json', '--user', user, log])).stdout).map(({ time }) => time.at(-6)).join('');

  assert.deepEqual([await seconds('root'), await seconds('0'), await seconds(`${STRANGER}`), await seconds('7')], ['037', '037', '12456', '']);
  for (const user of ['no such user', '-1', `${2 ** 32}`]) {
    const { status, stdout, stderr } = await forkfence(['events', '--user', user, log]);
    assert.deepEqual([status, stdout], [2, '']);
    assert.ok(stderr.includes(`there is no user "${user}"`), stderr);
  }
});

test("other people's text is harmless, and colour is for a terminal without NO_COLOR", async () => {
  const tool = '\x1b[2J\x9b\u202e\x7f\n decision=allow';
  const log = new Scratch().write('log', callStart(0, 'a-1', tool, { decision: 'deny', rule: 'default' }) +
    line(1, 'process.exec', 'a', { pid: 7, call: null, argv: ['sh', '-c', 'make -j'] }));
  const json = (await forkfence(['events', '--json', log])).stdout;
  const onTerminal = async (NO_COLOR) => (await runToEnd(['script', '-qec', shellQuote([FORKFENCE, 'events', log]), '/dev/null'],
    { env: { ...process.env, TERM: 'xterm', NO_COLOR } })).stdout;

  assert.match(json, /^[ -~\n]+$/);
  assert.equal(parse(json)[0].tool, tool);
  assert.match((await forkfence(['events', log])).stdout,
    /^2026-01-31T09:00:00.000Z call.start +a-1 "[ -~]+" decision=deny rule=default\n\S+ process.exec +a pid=7 argv=\[sh -c "make -j"\]\n$/);
  assert.ok((await onTerminal('')).startsWith('\x1b[31m'));
  assert.match(await onTerminal('1'), /^[ -~\r\n]+$/);
});

test('it follows a file through half a line, several rotations, a move and a truncation', async (t) => {
  const scratch = new Scratch();
  const log = scratch.write('log', numbered(2) + numbered(3).slice(0, 30));
  scratch.write('log.1.gz', gzipSync(numbered(1)));
  const follower = follow(t, [log]);
  await follower.sees('"count":2');

  follower.process.kill('SIGSTOP');
  appendFileSync(log, numbered(3).slice(30));
  renameSync(scratch.path('log.1.gz'), scratch.path('log.3.gz'));
  scratch.write('log.2.gz', gzipSync(numbered(2, 3)));
  scratch.write('log.1.gz', gzipSync(numbered(4)));
  renameSync(scratch.write('new', numbered(5)), log);
  follower.process.kill('SIGCONT');
  await follower.sees('"count":5');
  renameSync(log, scratch.path('elsewhere'));
  scratch.write('log', numbered(6, 7));
  await follower.sees('"count":7');
  scratch.write('log', numbered(8));
  await follower.sees('"count":8');

  assert.deepEqual([counts(follower.stdout), follower.stderr], [[1, 2, 3, 4, 5, 6, 7, 8], '']);
  const piped = await runToEnd(['sh', '-c', `${shellQuote([FORKFENCE, 'events', '--follow', log])} | head -n 1`]);
  assert.match(piped.stdout, /^\S+ lost +- count=1\n$/);
});

test('a follower that rotations have left behind says so', async (t) => {
  const daemon = await Daemon.open(t);
  const log = daemon.audit.path;
  appendFileSync(log, numbered(1));
  const followers = [follow(t, [log]), follow(t, ['--socket', daemon.socket])];
  for (const follower of followers) await follower.sees('"count":1');

  for (const follower of followers) follower.process.kill('SIGSTOP');
  for (let age = 1; age <= 8; age++) daemon.scratch.write(`audit.jsonl.${age}.gz`, gzipSync(numbered(11 - age)));
  renameSync(daemon.scratch.write('new', numbered(11)), log);
  for (const follower of followers) {
    follower.process.kill('SIGCONT');
    await follower.sees('"count":11');
    await waitFor('the notice', () => /rotated faster than it was read/.test(follower.stderr));
    assert.deepEqual(counts(follower.stdout), [1, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
  }
});

test('the daemon gives a user their own events and no others, across rotations and a restart', async (t) => {
  const daemon = await Daemon.open(t, { flags: ['--audit-size', '4KiB'] });
  const follower = follow(t, ['--socket', daemon.socket], NOBODY);
  const own = await daemon.session({ uid: NOBODY });
  const other = await daemon.session({ uid: STRANGER });
  const calls = async (from, to) => {
    for (let i = from; i < to; i++) await Promise.all([own.call(`own${i}`), other.call(`secret${i}`)]);
    await follower.sees(`"own${to - 1}"`);
  };
  await calls(0, 12);
  await daemon.restart();
  await calls(12, 24);
  await Promise.all([own.close(), other.close()]);
  await follower.sees('session.end');
  await daemon.idle();

  const all = parse((await forkfence(['events', '--json', daemon.audit.path])).stdout);
  const { session } = all.find(({ event, uid }) => event === 'session.start' && uid === NOBODY);
  const expected = all.filter((event) => event.session === session);
  assert.ok(daemon.scratch.has('audit.jsonl.2.gz'));
  assert.equal(expected.filter(({ event }) => event === 'call.start').length, 24);
  assert.deepEqual(parse(follower.stdout), expected);
  assert.deepEqual(parse((await daemon.command(['events', '--json'], { uid: NOBODY })).stdout), expected);
  assert.deepEqual(parse((await daemon.command(['events', '--json'])).stdout), all);
  const direct = await runToEnd(asUser(NOBODY, [FORKFENCE, 'events', daemon.audit.path]));
  assert.match(direct.stderr, /Permission denied; without AUDIT/);
});

test('the daemon passes a long log and long lines whole, and serves on while a reader is stopped', async (t) => {
  const daemon = await Daemon.open(t);
  const mine = sessionStart(0, 'a', { uid: NOBODY, command: ['é"'.repeat(400_000)] }) + wholeCall(1, 'a-1', 'x').repeat(3000);
  appendFileSync(daemon.audit.path, `${sessionStart(0, 'b')}${wholeCall(0, 'b-1', 'x').repeat(20_000)}${mine}{"v":1,"ti`);
  const { stdout, stderr } = await daemon.command(['events', '--json'], { uid: NOBODY });
  assert.ok(stdout === mine);
  assert.match(stderr, /skipped what is torn.*: 1 line/);

  const stopped = follow(t, ['--socket', daemon.socket]);
  await waitFor('a first line', () => stopped.stdout);
  stopped.process.kill('SIGSTOP');
  assert.deepEqual(await daemon.list(), []);
  assert.ok((await daemon.command(['events', '--json'], { uid: NOBODY })).stdout === mine);
});

test('--event takes every event that the reference lists', async () => {
  const table = readFileSync(join(ROOT, 'docs/reference/events.md'), 'utf8').split('\n## ').find((part) => part.startsWith('Events'));
  const names = [...table.matchAll(/^\| `([a-z.]+)` \|/gm)].slice(1).map(([, name]) => name);
  assert.ok(names.includes('sandbox.kill'));
  const { status, stderr } = await forkfence(['events', '--event', names.join(), '-'], { input: numbered(1) });
  assert.equal(status, 0, stderr);
});
