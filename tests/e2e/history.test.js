// The history of the host's daemon, as `report` shows it.
import assert from 'node:assert/strict';
import { appendFileSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { DAY, HOUR, LoggedSession, busyLog, groupsOf, parseLog, referenceReport } from './lib/history.js';
import { Daemon, assertDenied, forkfence, waitFor } from './lib/index.js';

const NOW = Date.now();

/** Starts a daemon whose log has this text already. */
async function openWithLog(t, text, flags) {
  const daemon = new Daemon({ flags });
  t.after(() => daemon.close());
  writeFileSync(daemon.audit.path, text);
  await daemon.start();
  return Object.assign(daemon, { history: daemon.scratch.path('state/history.db') });
}

async function reportOf(daemon, ...args) {
  const { status, stdout, stderr } = await daemon.command(['report', '--json', ...args]);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

async function assertCovers(daemon, text) {
  const got = await reportOf(daemon);
  assert.deepEqual(groupsOf(got), referenceReport(parseLog(text), { by: 'user', since: 0, until: Date.parse(got.until) }));
}

const callsOf = (session, count, from, step = 10) =>
  session.start(from) + Array.from({ length: count }, (_, i) => session.call(from + i * step, 'work')).join('');

test('each call counts once, through kills of the daemon, rotations and the loss of the whole log', async (t) => {
  const daemon = await Daemon.open(t, { flags: ['--audit-size', '4KiB'] });
  const policy = { default: 'deny' };
  for (let round = 1; round <= 4; round++) {
    const session = await daemon.session({ policy });
    for (let i = 0; i < 40; i++) assertDenied(await session.call('wipe'));
    await session.close();
    if (round % 2 === 0) assert.equal((await reportOf(daemon)).total.denied, 40 * round);
    await daemon.idle();
    await daemon.restart('SIGKILL');
  }
  await daemon.stop();
  const parts = readdirSync(daemon.scratch.directory).filter((name) => name.startsWith('audit.jsonl'));
  assert.ok(parts.length > 2, `the log did not rotate: ${parts}`);
  for (const name of parts) rmSync(daemon.scratch.path(name));
  await daemon.start();
  assertDenied(await (await daemon.session({ policy })).call('wipe'));
  await daemon.audit.event('call.start');
  assert.equal((await reportOf(daemon)).total.denied, 161);
});

test('it goes on in the middle of a part that was rotated while no daemon ran, and lines read twice count once', async (t) => {
  const text = busyLog(600, NOW - DAY, NOW - HOUR);
  const [first, second] = [1, 2].map((third) => text.indexOf('\n', (third * text.length) / 3) + 1);
  const daemon = await openWithLog(t, text.slice(0, first));
  await assertCovers(daemon, text.slice(0, first));
  await daemon.stop();
  writeFileSync(`${daemon.audit.path}.1.gz`, gzipSync(text.slice(0, second)));
  writeFileSync(daemon.audit.path, text.slice(second));
  await daemon.start();
  await assertCovers(daemon, text);

  appendFileSync(daemon.audit.path, `not an event\n${text}`);
  await assertCovers(daemon, text);
});

test('a history that is deleted or corrupt is built again from the log, and nothing else suffers', async (t) => {
  const text = busyLog(600, NOW - DAY, NOW - HOUR);
  const daemon = await openWithLog(t, text);
  await assertCovers(daemon, text);
  assert.equal(statSync(daemon.history).mode & 0o777, 0o600);
  for (const suffix of ['', '-wal', '-shm']) rmSync(daemon.history + suffix);
  await assertCovers(daemon, text);

  await daemon.stop();
  writeFileSync(daemon.history, readFileSync(daemon.history).fill('x', 4096));
  await daemon.start();
  await assertCovers(daemon, text);
  assert.match(daemon.stderr, /the history \S+ is corrupt .* and it is built again from the audit log/);
});

test('a report that finds the history corrupt waits until it is built again', async (t) => {
  const text = busyLog(3000, NOW - DAY, NOW - HOUR);
  const daemon = await openWithLog(t, text);
  await assertCovers(daemon, text);
  await daemon.stop();
  // Only a report reads this page of old calls.
  const file = readFileSync(daemon.history);
  const [, number] = text.match(/"make","(15\d\d)"/);
  const page = Math.floor(file.indexOf(`make ${number}`) / 4096) * 4096;
  writeFileSync(daemon.history, file.fill('x', page, page + 4096));
  await daemon.start();
  await assertCovers(daemon, text);
  assert.match(daemon.stderr, /is corrupt/);
});

test("a user's flood of names takes no row of a later report, and no room from another user's names", async (t) => {
  const floods = [61001, 61002, 61003].map((uid) => new LoggedSession({ uid }));
  const text = floods.map((session) => session.start(NOW - 2 * DAY) +
    Array.from({ length: 4100 }, (_, i) => session.decide(NOW - 2 * DAY, `tool_${session.uid}_${i}`, 'deny')).join('')).join('');
  const daemon = await openWithLog(t, text + floods[0].call(NOW - HOUR, 'late') + callsOf(new LoggedSession(), 2, NOW - HOUR));
  const { groups } = await reportOf(daemon, '--by', 'tool', '--since', '1d');
  assert.deepEqual(groups.map(({ name, calls }) => [name, calls]), [['work', 2], ['(all others)', 1]]);
  assert.equal((await reportOf(daemon)).total.calls, 3 * 4100 + 3);
});

test('a denial under --observe counts as a call that ran, also once the start of its session is gone', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ policy: { default: 'deny' }, flags: ['--observe'] });
  await session.call('work');
  await session.close();
  await daemon.idle();
  const text = readFileSync(daemon.audit.path, 'utf8').replace(/^.*"session\.start".*\n/m, '');
  const later = await openWithLog(t, text);
  for (const { total } of [await reportOf(later), JSON.parse((await forkfence(['report', '--json', later.audit.path])).stdout)])
    assert.deepEqual([total.calls, total.denied], [1, 0]);
});

test('a history that cannot be opened is named once, and calls go on', async (t) => {
  const daemon = await openWithLog(t, '');
  await reportOf(daemon);
  await daemon.stop();
  const file = readFileSync(daemon.history);
  file.writeUInt32BE(99, 60); // SQLite's user_version
  writeFileSync(daemon.history, file);
  await daemon.start();
  for (let i = 0; i < 2; i++) {
    const { status, stderr } = await daemon.command(['report']);
    assert.equal(status, 2);
    assert.match(stderr, /cannot use the history in \S+: a newer forkfence wrote it/);
  }
  assertDenied(await (await daemon.session({ policy: { default: 'deny' } })).call('wipe'), /default/);
  assert.equal(daemon.stderr.match(/cannot use the history.*limits still hold/g).length, 1);
  assert.deepEqual(readFileSync(daemon.history), file);
});

test('--history-age removes old calls, also those that it kept before', async (t) => {
  const text = [100, 10, 3, 1].map((days) => callsOf(new LoggedSession(), days, NOW - days * DAY)).join('');
  const daemon = await openWithLog(t, text);
  assert.equal((await reportOf(daemon)).total.calls, 10 + 3 + 1);
  daemon.flags.push('--history-age', '5d');
  await daemon.restart();
  const { total, begins } = await reportOf(daemon);
  assert.deepEqual([total.calls, Date.parse(begins)], [3 + 1, NOW - 3 * DAY]);
});

test("at --history-size a user's flood pushes out their own oldest calls, and nobody else's", async (t) => {
  const flood = 40_000;
  const text = callsOf(new LoggedSession({ uid: 61001 }), 500, NOW - 2 * DAY) + callsOf(new LoggedSession({ uid: 61002 }), flood, NOW - DAY);
  const daemon = await openWithLog(t, text, ['--history-size', '1MiB']);
  const { 61001: quiet, 61002: loud } = groupsOf(await reportOf(daemon));
  assert.equal(quiet.calls, 500);
  assert.ok(loud.calls > 5000 && loud.calls < 15_000, `${loud.calls} calls are kept`);
  const newest = await reportOf(daemon, '--since', new Date(NOW - DAY + (flood - loud.calls) * 10).toISOString());
  assert.equal(newest.total.calls, loud.calls);
});

test('at --history-size it is the room that counts, and not the number of calls', async (t) => {
  const long = new LoggedSession({ uid: 61002 });
  const stop = (time) => long.call(time, 'work') + long.line(time, 'limit', { call: long.lastCall, limit: 'memory', message: 'x'.repeat(1000) });
  const text = callsOf(new LoggedSession({ uid: 61001 }), 3000, NOW - 2 * DAY) + long.start(NOW - DAY) +
    Array.from({ length: 2000 }, (_, i) => stop(NOW - DAY + i * 10)).join('');
  const { 61001: quiet, 61002: loud } = groupsOf(await reportOf(await openWithLog(t, text, ['--history-size', '1MiB'])));
  assert.ok(quiet.calls === 3000 && loud.calls < 1000, `${quiet.calls} and ${loud.calls} calls are kept`);
});

test('a sandbox whose destroy never comes is forgotten at --history-age', async (t) => {
  const session = new LoggedSession();
  const text = callsOf(session, 1, NOW - 10 * DAY) + session.line(NOW - 10 * DAY, 'sandbox.create', { call: session.lastCall, kind: 'vm', id: 'a' });
  const daemon = await openWithLog(t, text);
  assert.ok((await reportOf(daemon)).total.sandbox_ms >= 10 * DAY);
  daemon.flags.push('--history-age', '5d');
  await daemon.restart();
  assert.equal((await reportOf(daemon)).total.sandbox_ms, 0);
});

test('the history follows the log by itself', async (t) => {
  const daemon = await Daemon.open(t);
  assertDenied(await (await daemon.session({ policy: { default: 'deny' } })).call('a_tool_to_find'));
  await waitFor('the call in the history', () => daemon.scratch.read('state/history.db-wal').includes('a_tool_to_find'));
});

test('a bad age or size is refused, and a daemon whose log is a device says that it keeps no history', async (t) => {
  for (const [flag, value] of [['--history-age', '5m'], ['--history-age', 'long'], ['--history-size', '1KiB']]) {
    const { status, stderr } = await forkfence(['daemon', '--check', ...new Daemon().flags, flag, value]);
    assert.equal(status, 2);
    assert.match(stderr, new RegExp(`${flag} takes .* not "${value}"`));
  }
  const daemon = new Daemon();
  daemon.flags[daemon.flags.indexOf('--audit') + 1] = '/dev/null';
  t.after(() => daemon.close());
  await daemon.start();
  assert.match((await daemon.command(['report'])).stderr, /keeps no history/);
});
