import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { readFileSync, readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import {
  ECHO_SERVER, Fence, RawSession, Scratch, Session, assertDenied, assertUntouched, readJsonLines, runToEnd, textOf, waitFor,
} from './lib/index.js';

const counted = (max, scope = 'grant') => ({ tools: { work: { limits: [{ counter: 'n', window: 'hour', max, scope }] } } });
const passed = (results) => results.filter(({ isError }) => !isError).length;
const callMany = (session, count) => Promise.all(Array.from({ length: count }, () => session.call('work')));

const quick = (state, policy, flags = []) => ({
  policy, server: ECHO_SERVER, audit: false, flags: ['--no-probe', '--state', state, ...flags],
});

const daemonOf = (session) => waitFor('the daemon', () => session.gate.privateDaemon());

async function admittedOf(count, options) {
  const session = RawSession.open(null, options);
  const results = await callMany(session, count);
  await session.close();
  return passed(results);
}

for (const scope of ['grant', 'global']) {
  test(`daemons that race on a new state admit exactly the max of a ${scope} counter`, async (t) => {
    const state = new Scratch().path('state');
    const sessions = Array.from({ length: 6 }, () => RawSession.open(t, quick(state, counted(1000, scope))));
    const results = (await Promise.all(sessions.map((session) => callMany(session, 300)))).flat();
    assert.equal(passed(results), 1000);
    results.filter(({ isError }) => isError).forEach((result) => assertDenied(result, /rate limit/));
  });
}

test('a scope says which sessions share a counter', async () => {
  for (const [scope, expected] of Object.entries({ session: [2, 2, 2, 2], grant: [2, 0, 2, 2], global: [2, 0, 0, 2] })) {
    const state = new Scratch().path('state');
    const admitted = [];
    for (const [name, grant] of [['a', 'ann'], ['a', 'ann'], ['a', 'bob'], ['b', 'ann']])
      admitted.push(await admittedOf(3, quick(state, counted(2, scope), ['--name', name, '--grant', grant])));
    assert.deepEqual(admitted, expected, scope);
  }
});

test('a limit of 10 admits 10 in all across a SIGKILL of the daemon', async (t) => {
  const options = { policy: counted(10), flags: ['--state', new Scratch().path('state')] };
  const first = await Session.open(t, options);
  assert.equal(passed(await callMany(first, 6)), 6);
  const daemon = await daemonOf(first);
  daemon.kill();
  await daemon.gone();
  const second = await Session.open(t, options);
  await callMany(second, 10);
  assert.equal(first.receivedCalls().length + second.receivedCalls().length, 10);
});

/** Calls without pause, and kills the daemon a random moment after the given number of replies. */
async function callAndKill(options, replies) {
  const session = RawSession.open(null, options);
  const daemon = await daemonOf(session);
  const step = () => {
    const id = session.messages.length;
    if (id > replies) return;
    session.send({ id, method: 'tools/call', params: { name: 'work' } });
    if (id < replies) return;
    for (const until = performance.now() + Math.random() * 0.3; performance.now() < until; );
    daemon.kill();
  };
  session.child.stdout.on('data', step);
  step();
  await daemon.gone();
  await waitFor('the last reply', () => session.messages.length > replies || !session.gate.alive);
  await session.close();
  assert.doesNotMatch(session.stderr, /corrupt|cannot use/);
  return session.messages.filter(({ result }) => result && !result.isError).length;
}

test('100 kills at random moments leave the state readable, and give no call back', async () => {
  const [max, kills] = [2500, 100];
  const state = new Scratch().path('state');
  const options = quick(state, counted(max));
  let admitted = 0;
  for (let i = 0; i < kills; i++) admitted += await callAndKill(options, randomInt(20));
  assert.ok(admitted > kills);
  admitted += await admittedOf(max, options);
  // Each kill may cut off the one call that was counted and not yet answered.
  assert.ok(admitted <= max && admitted >= max - kills, `${admitted} of ${max}`);
  assert.deepEqual(readdirSync(state).filter((name) => name.includes('corrupt')), []);
});

const DAMAGE = {
  'is not a database': (path) => writeFileSync(path, 'not a database\n'.repeat(500)),
  'has garbled pages': (path) => writeFileSync(path, readFileSync(path).fill(0xa5, 4096)),
  'was cut short': (path) => truncateSync(path, 6000),
};
for (const [what, damage] of Object.entries(DAMAGE)) {
  test(`a state that ${what} is set aside once and reported, and counting goes on`, async (t) => {
    const scratch = new Scratch();
    const options = quick(scratch.path('state'), counted(5));
    await admittedOf(5, options);
    damage(scratch.path('state/state.db'));
    const damaged = readFileSync(scratch.path('state/state.db'));
    const sessions = [1, 2, 3].map(() => RawSession.open(t, options));
    assert.equal(passed((await Promise.all(sessions.map((session) => callMany(session, 5)))).flat()), 5);
    await waitFor('the report', () => sessions.some(({ stderr }) => /is corrupt.*state\.db\.corrupt-1/.test(stderr)));
    assert.deepEqual(readFileSync(scratch.path('state/state.db.corrupt-1')), damaged);
    assert.ok(!scratch.has('state/state.db.corrupt-2'));
  });
}

test('a state of a newer release stops the command before the server starts', async () => {
  const scratch = new Scratch();
  const options = quick(scratch.path('state'), counted(5));
  await admittedOf(1, options);
  const newer = readFileSync(scratch.path('state/state.db'));
  newer.writeUInt32BE(99, 60); // user_version
  writeFileSync(scratch.path('state/state.db'), newer);
  const { status, stderr } = await runToEnd(new Fence({ ...options, server: ['touch', scratch.path('ran')] }).argv);
  assert.notEqual(status, 0);
  assert.match(stderr, /a newer forkfence wrote it \(schema version 99/);
  assert.ok(!scratch.has('ran'));
  assert.deepEqual(readFileSync(scratch.path('state/state.db')), newer);
});

/** A session whose state and log are on a tmpfs of its own. `path` reaches into that from outside. */
function onSmallDisk(t, policy, { full }) {
  const disk = new Scratch().directory;
  const { argv } = new Fence(quick(`${disk}/state`, policy, ['--audit', `${disk}/audit.jsonl`]));
  const fill = full ? 'head -c 1M /dev/zero > "$0/filler" &&' : '';
  const script = `mount -t tmpfs -o size=1M tmpfs "$0" && ${fill} exec "$@"`;
  const session = RawSession.open(t, { direct: true, server: ['unshare', '--mount', 'sh', '-c', script, disk, ...argv] });
  return { session, path: (name) => `/proc/${session.gate.pid}/root${disk}/${name}` };
}

for (const full of [true, false]) {
  test(`a disk that ${full ? 'is full from the start' : 'fills up'} refuses only calls that need it`, async (t) => {
    const { session, path } = onSmallDisk(t, counted(20), { full });
    let admitted = 0;
    if (!full) {
      admitted += passed(await callMany(session, 3));
      assert.throws(() => writeFileSync(path('filler'), Buffer.alloc(1 << 20)), /ENOSPC/);
    }
    for (const result of await callMany(session, 50))
      assert.match(textOf(result), /^forkfence: refused work: it could not be counted: .*(disk is full|No space left)/);
    assertUntouched(await session.call('free'));
    await waitFor('the report on the log', () => session.stderr.includes('cannot write the audit log'));

    rmSync(path('filler'));
    admitted += passed(await callMany(session, 30));
    assert.equal(admitted, 20);
    const started = () => readJsonLines(path('audit.jsonl')).filter(({ event }) => event === 'call.start');
    await waitFor('the events that waited', () => started().length === (full ? 81 : 84));
    assert.equal(started().filter(({ rule }) => rule === 'state').length, 50);
    for (const report of [/cannot use the state/g, /cannot write the audit log/g])
      assert.equal(session.stderr.match(report).length, 1);
  });
}

test('daemons that share an audit log rotate it at 64 MiB and lose no line', async (t) => {
  const scratch = new Scratch();
  const line = `${JSON.stringify({ event: 'filler' }).padEnd(1023)}\n`;
  const fillers = 64 * 1024 - 20;
  const log = scratch.write('audit.jsonl', line.repeat(fillers));
  const options = { server: ECHO_SERVER, audit: false, flags: ['--no-probe', '--audit', log] };
  const sessions = [1, 2, 3].map(() => RawSession.open(t, options));
  await Promise.all(sessions.map((session) => callMany(session, 200).then(() => session.close())));

  assert.deepEqual(readdirSync(scratch.directory).sort(), ['audit.jsonl', 'audit.jsonl.1.gz']);
  const lines = (gunzipSync(readFileSync(`${log}.1.gz`)) + scratch.read('audit.jsonl')).trimEnd().split('\n');
  const count = (kind) => lines.filter((text) => JSON.parse(text).event === kind).length;
  assert.deepEqual(['filler', 'call.start', 'call.end', 'session.end'].map(count), [fillers, 600, 600, 3]);
});
