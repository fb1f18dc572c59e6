// `on_limit: wait`: who waits, who goes on, and who is still stopped.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { StandIn } from './lib/agent.js';
import { census } from './lib/census.js';
import {
  Daemon, NOBODY, Process, STRANGER, Session, WORKLOAD,
  assertStopped, assertUntouched, forkfence, notesOf, reported, shellQuote, waitFor, workload, workloadArgv,
} from './lib/index.js';
import { Programs } from './lib/rules.js';
import { MIB, OWN, SHARED, WAITED, assertFinished, shell, startCall, waitingCalls } from './lib/waiting.js';

const WAITS = { session: SHARED, call: OWN };
const SESSION_MEMORY = "memory under the session's limit of 128MiB";
const isStopped = (result) => notesOf(result).some((note) => note.startsWith('forkfence: stopped'));

async function open(t, resources = WAITS, ceiling) {
  const daemon = await Daemon.open(t, { policy: ceiling });
  return { daemon, session: await daemon.session(shell(resources)) };
}

const startCalls = (session, count, mode) => Array.from({ length: count }, (_, n) => startCall(session, `call${n}`, mode));

/** A call that holds 80 MiB, and a second that is paused on its way to as much. */
async function pauseSecond({ daemon, session }, secondSession = session) {
  const first = startCall(session, 'first', 'allocate 80');
  await first.peak();
  const second = startCall(secondSession, 'second', 'allocate 80');
  const [listed] = await waitingCalls(daemon, 'paused');
  return { first, second, listed };
}

/** Follows the memory of the server's processes until `done` settles, and gives the most that they had together. */
async function peakTogether(session, done) {
  const read = (one) => {
    try {
      return one.status('RssAnon') * 1024;
    } catch {
      return 0;
    }
  };
  let most = 0;
  let over = false;
  done.finally(() => (over = true));
  await waitFor('the calls to end', () => {
    // The lower of two readings, since one pass can see a process before it exits and another after it has grown.
    const processes = session.gate.descendants().filter((one) => read(one) > 4 * MIB);
    const before = processes.map(read);
    most = Math.max(most, processes.reduce((sum, one, n) => sum + Math.min(before[n], read(one)), 0));
    return over;
  }, 60_000);
  return most;
}

test('eight calls of 300 MiB all finish under 1 GiB, and together never pass 1.1 GiB', async (t) => {
  const { daemon, session } = await open(t, { session: { memory: '1GiB', on_limit: 'wait' }, call: { memory: '400MiB' } });
  const calls = startCalls(session, 8, '-h 100 allocate 300');
  const results = Promise.all(calls.map(({ result }) => result));
  const peak = peakTogether(session, results);
  await waitFor('a call at its peak, and one that has waited', async () =>
    calls.some((_, n) => session.scratch.has(`call${n}.peak`)) &&
    (await daemon.list())[0].calls.some((call) => call.waiting && call.waited_ms > 200));
  calls.forEach((call) => call.release());

  for (const result of await results) {
    assertFinished(result);
    assert.equal(reported(result, 'mib'), 300);
  }
  assert.ok((await results).flatMap(notesOf).length > 0);
  assert.ok((await peak) >= 300 * MIB && (await peak) <= 1.1 * 1024 * MIB, `they had ${(await peak) / MIB} MiB`);
  assert.deepEqual(daemon.audit.events('limit'), []);
});

test('with kill, the same load loses calls', async (t) => {
  const { daemon, session } = await open(t, { session: { memory: '1GiB' }, call: { memory: '400MiB' } });
  const calls = startCalls(session, 8, '-h 100 allocate 300');
  await daemon.audit.event('limit', { level: 'session', limit: 'memory', action: 'kill' });
  assert.ok((await Promise.all(calls.map((call) => call.release()))).some(isStopped));
});

test('a paused call shows as such, goes on when there is room, and is told how long it waited', async (t) => {
  const fence = await open(t);
  const { daemon } = fence;
  const { first, second, listed } = await pauseSecond(fence);
  assert.equal(listed.waits_for, SESSION_MEMORY);
  await waitFor('a wait of 300 ms', async () => (await waitingCalls(daemon, 'paused'))[0].waited_ms >= 300);
  assert.equal((await second.process()).stopped, true);

  assertUntouched(await first.release());
  const result = await second.release();
  assertFinished(result);
  const { waited_ms: waited } = await daemon.audit.event('call.end', { call: listed.id });
  const [, seconds] = notesOf(result)[0].match(`^forkfence: run waited (\\S+) s for ${SESSION_MEMORY}\\.$`);
  assert.ok(waited >= 300 && Math.abs(seconds * 1000 - waited) <= 51, `${seconds} s and ${waited} ms`);
});

test('the oldest call has room to reach its own limit, and dies beyond that', async (t) => {
  const { daemon, session } = await open(t);
  for (const [mib, check] of [[96, assertFinished], [110, (result) => assertStopped(result, 'its memory limit of 100MiB')]]) {
    const oldest = startCall(session, `oldest${mib}`, `-w ${session.scratch.path(`grow${mib}`)} allocate ${mib}`);
    await oldest.process();
    await waitFor('its process to be listed', async () => (await daemon.list())[0].calls.some(({ usage }) => usage.processes));
    const younger = startCall(session, `younger${mib}`, 'allocate 80');
    await waitingCalls(daemon, 'paused');
    session.scratch.write(`grow${mib}`);
    check(await oldest.release());
    assertFinished(await younger.release());
  }
});

test('a small call runs while a large one waits, and the server is never paused', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ policy: { resources: { session: { memory: '1GiB', on_limit: 'wait' }, call: { memory: '800MiB' } } } });
  const first = session.work('idle', { ready: 'first', until: 'done' });
  await Process.announced(session.scratch, 'first');
  const second = session.work('allocate 300');
  await waitingCalls(daemon, 'paused');
  assertUntouched(await session.work('idle'));
  assertUntouched(await session.call('work', { steps: [{ allocate: 100 }] }));
  session.scratch.write('done');
  for (const result of await Promise.all([first, second])) assertFinished(result);
});

test('calls with no limit of their own all finish too', async (t) => {
  const { session } = await open(t, { session: SHARED });
  (await Promise.all(startCalls(session, 8, '-h 100 allocate 55').map((call) => call.release()))).forEach(assertFinished);
});

test('calls wait for processes, and no fork fails', async (t) => {
  const { daemon, session } = await open(t, { session: { processes: 60, on_limit: 'wait' }, call: { processes: 30 } });
  const calls = startCalls(session, 6, 'fork 29');
  await waitFor('a call to wait', async () =>
    (await daemon.list())[0].calls.some((call) => call.waits_for === "processes under the session's limit of 60"));
  for (const result of await Promise.all(calls.map((call) => call.release()))) {
    assertFinished(result);
    assert.equal(reported(result, 'ran'), 29);
  }
  assert.deepEqual(daemon.audit.events('limit'), []);
});

test('no fork fails when many processes of a paused call fork at the same moment', async (t) => {
  const { daemon, session } = await open(t, { session: { processes: 100, on_limit: 'wait' }, call: { processes: 60 } });
  const first = startCall(session, 'first', 'fork 59');
  await first.peak();
  // Each subshell forks when the pipe is closed.
  const idle = (until) => `${shellQuote(workloadArgv('idle', session.scratch, { until }))} >/dev/null; :`;
  const subshells = `exec 3<&0; for i in $(seq 26); do (read x <&3; ${idle('first.done')}) & done; wait`;
  const second = session.call('run', { command: `{ ${idle('close')}; } | { ${subshells}; }` });
  await waitingCalls(daemon, 'paused');
  session.scratch.write('close');
  await waitFor('the forks', () => session.gate.descendants().filter((one) => one.alive && one.stopped).length >= 10);
  for (const result of await Promise.all([first.release(), second])) assertFinished(result);
  assert.deepEqual(daemon.audit.events('limit'), []);
});

test('paused time does not count toward a timeout', async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { user: SHARED, call: OWN } } });
  const session = await daemon.session(shell({}));
  const hurried = await daemon.session(shell({ call: { timeout: '3s', reply_timeout: '3s' } }));
  const { first, second, listed } = await pauseSecond({ daemon, session }, hurried);
  await waitFor('a wait beyond the timeout', async () => (await waitingCalls(daemon, 'paused'))[0].waited_ms > 3500);
  await first.release();
  assertStopped(await second.result, 'timeout of 3s');
  const end = await daemon.audit.event('call.end', { call: listed.id });
  assert.ok(end.duration_ms - end.waited_ms >= 2990, JSON.stringify(end));
});

test('a deadlock ends at max_wait, as it would under kill', async (t) => {
  const fence = await open(t, { ...WAITS, session: { ...SHARED, max_wait: '2s' } });
  const { first, second, listed } = await pauseSecond(fence);
  await fence.daemon.audit.event('limit', { level: 'session', limit: 'memory', action: 'kill' });
  const results = await Promise.all([first.release(), second.release()]);
  assert.ok(results.some(isStopped));
  assert.ok(notesOf(results[1]).includes('forkfence: run goes on without room, because it reached the max_wait of 2s.'));
  assert.ok((await fence.daemon.audit.event('call.end', { call: listed.id })).waited_ms >= 1990);
});

test("a user's own short max_wait does not end a wait at the host's limit", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: SHARED, call: OWN } } });
  const hurried = await daemon.session(shell({ session: { memory: '120MiB', on_limit: 'wait', max_wait: '100ms' } }, { uid: STRANGER }));
  const { first, second } = await pauseSecond({ daemon, session: await daemon.session(shell({}, { uid: NOBODY })) }, hurried);
  await waitFor('a wait of 500 ms', async () => (await waitingCalls(daemon, 'paused'))[0].waited_ms >= 500);
  assertUntouched(await first.release());
  assertFinished(await second.release());
});

test("a call keeps no more room than its session's limit lets it use", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: SHARED } } });
  const narrow = await daemon.session(shell({ call: { memory: '127MiB' }, session: { memory: '16MiB' } }));
  const first = startCall(narrow, 'first', 'idle');
  await first.peak();
  assertUntouched(await startCall(await daemon.session(shell({})), 'second', 'allocate 40').release());
  assertUntouched(await first.release());
});

test('a small call can kill the leftover that keeps a large one waiting', async (t) => {
  const { daemon, session } = await open(t, { session: { memory: '500MiB', on_limit: 'wait' }, call: { memory: '350MiB' } });
  const leftover = workload('allocate 300', session.scratch, { ready: 'left', until: 'never' });
  assertUntouched(await session.call('run', { command: `${leftover} >/dev/null 2>&1 &` }));
  const { pid } = await Process.announced(session.scratch, 'left');
  const large = startCall(session, 'large', 'allocate 250');
  await waitingCalls(daemon, 'paused');
  assertFinished(await session.call('run', { command: `kill -9 ${pid}` }));
  assertFinished(await large.release());
  assert.equal((await daemon.audit.event('process.exit', { pid })).signal, 9);
});

test('a process that is continued again and again has one entry in the probe', async (t) => {
  const fence = await open(t);
  const { first, second } = await pauseSecond(fence);
  const paused = await second.process();
  for (let round = 0; round < 5; round++) {
    const before = paused.status('RssAnon');
    paused.kill('SIGCONT');
    await waitFor('it to grow and be stopped again', () => paused.status('RssAnon') > before && paused.stopped);
    const size = paused.status('RssAnon');
    await waitFor('one entry', () => census(fence.daemon).wait_stops === 1);
    await waitingCalls(fence.daemon, 'paused');
    assert.equal(paused.status('RssAnon'), size);
  }
  await first.release();
  assertFinished(await second.release());
});

test('where waiting cannot help, the limit kills at once', async (t) => {
  const { session } = await open(t, { session: { ...SHARED, processes: 20, max_wait: '1h' } });
  assertStopped(await startCall(session, 'large', 'allocate 200').result, 'the session reached its memory limit of 128MiB');
  assertStopped(await startCall(session, 'many', 'fork 50').result, 'the session reached its limit of 20 processes');
});

test('a call that holds memory and never replies does not block the others', async (t) => {
  const { session } = await open(t, { ...WAITS, session: { ...SHARED, max_wait: '10s' } });
  const server = startCall(session, 'server', 'allocate 10');
  await server.peak();
  (await Promise.all(startCalls(session, 3, 'allocate 80').map((call) => call.release()))).forEach(assertFinished);
  assertUntouched(await server.release());
});

for (const [level, whose, uid] of [['user', "this user's", NOBODY], ['host', "the host's", STRANGER]]) {
  test(`sessions wait for each other at the limit of the ${level}`, async (t) => {
    const daemon = await Daemon.open(t, { policy: { resources: { [level]: SHARED, call: OWN } } });
    const session = await daemon.session(shell({}, { uid: NOBODY }));
    const { first, second, listed } = await pauseSecond({ daemon, session }, await daemon.session(shell({}, { uid })));
    assert.equal(listed.waits_for, `memory under ${whose} limit of 128MiB`);
    assertUntouched(await first.release());
    assertFinished(await second.release());
  });
}

test("a ceiling's wait for sessions holds for one that does not ask for kill", async (t) => {
  const fence = await open(t, {}, { resources: WAITS });
  const { first, second } = await pauseSecond(fence);
  await first.release();
  assertFinished(await second.release());

  const strict = await fence.daemon.session(shell({ session: { on_limit: 'kill' } }));
  const calls = startCalls(strict, 2, 'allocate 80');
  await fence.daemon.audit.event('limit', { level: 'session', action: 'kill' });
  await Promise.all(calls.map((call) => call.release()));
});

test('held calls start in turns, so a user with many does not starve one with few', async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: { processes: 12, on_limit: 'wait' }, call: { processes: 9 } } } });
  const [many, few] = await Promise.all([NOBODY, STRANGER].map((uid) => daemon.session(shell({}, { uid }))));
  const blocker = startCall(many, 'blocker', 'fork 8');
  await blocker.peak();
  const flood = startCalls(many, 8, 'fork 8');
  await waitingCalls(daemon, 'held', 8);
  const single = startCall(few, 'single', 'fork 8');
  await waitingCalls(daemon, 'held', 9);
  (await Promise.all([...flood, single, blocker].map((call) => call.release()))).forEach(assertFinished);

  const owners = new Map(daemon.audit.events('session.start').map(({ session, uid }) => [session, uid]));
  const order = await waitFor('all starts', () => daemon.audit.events('call.start').length === 10 && daemon.audit.events('call.start'));
  assert.equal(order.findIndex(({ session }) => owners.get(session) === STRANGER), 2);
});

test('an operator can stop a call that is held, which then never runs', async (t) => {
  const { daemon, session } = await open(t, { session: { processes: 11, on_limit: 'wait' }, call: { processes: 9 } });
  const blocker = startCall(session, 'blocker', 'fork 8');
  await blocker.peak();
  const held = startCall(session, 'held', 'idle');
  const [{ id }] = await waitingCalls(daemon, 'held');
  assert.equal((await daemon.command(['kill', id])).status, 0);
  assert.deepEqual(notesOf(await held.result), ['forkfence: refused run: an operator stopped it while it waited. Ask before you try again.']);
  assert.equal((await daemon.audit.event('call.start', { call: id })).rule, 'kill');
  assertUntouched(await blocker.release());
  assert.equal(session.scratch.has('held.pid'), false);
});

test('a private daemon makes calls wait too', async (t) => {
  const session = await Session.open(t, shell({}, { flags: ['--limit', 'memory=100Mi', '--session-limit', 'memory=128Mi,on_limit=wait'] }));
  (await Promise.all(startCalls(session, 4, '-h 100 allocate 80').map((call) => call.release()))).forEach(assertFinished);
});

/** Two commands of an agent. Gives the notes that the second one's hook carries. */
async function pauseCommand(daemon, agent) {
  const commands = ['first', 'second'].map((name) => agent.bash(`workload -r ${name} -u done allocate 160 >/dev/null`));
  const start = async (call) => (await agent.before(call), agent.startCommand(call));
  const first = await start(commands[0]);
  await Process.announced(agent.scratch, 'first');
  const second = await start(commands[1]);
  await waitFor('a wait of 300 ms', async () => (await waitingCalls(daemon, 'paused'))[0].waited_ms >= 300);
  agent.scratch.write('done');
  assert.deepEqual([(await first.ended()).status, (await second.ended()).status], [0, 0]);
  return agent.after(commands[1]);
}

const AGENT_WAITS = { resources: { session: { memory: '300MiB', on_limit: 'wait' }, call: { memory: '200MiB' } } };

test("an agent's command waits, and its hook tells the model", async (t) => {
  const daemon = await Daemon.open(t);
  assert.match(await pauseCommand(daemon, await StandIn.start(t, { daemon, policy: AGENT_WAITS })), WAITED);
});

test('so does a command of an agent that a rule has fenced', async (t) => {
  const programs = new Programs();
  const daemon = await Daemon.open(t, { policy: { ...AGENT_WAITS, fence: [{ program: StandIn.install(programs) }] } });
  assert.match(await pauseCommand(daemon, await StandIn.startPlainly(t, programs, daemon)), WAITED);
});

test('what an answered call has left running is paused too', async (t) => {
  const { daemon, session } = await open(t);
  const first = startCall(session, 'first', 'allocate 80');
  await first.peak();
  assertUntouched(await session.call('run', { command: `${workload('allocate 80', session.scratch, { after: 'grow', ready: 'left' })} >/dev/null 2>&1 &` }));
  session.scratch.write('grow');
  assert.equal((await waitingCalls(daemon, 'paused'))[0].state, 'answered');
  await first.release();
  await Process.announced(session.scratch, 'left');
});

test('wait is refused for a call, which shares its limit with nobody', async () => {
  const { status, stderr } = await forkfence(['exec', '--tool', 't', '--limit', 'on_limit=wait', '--', WORKLOAD, 'idle']);
  assert.equal(status, 2);
  assert.match(stderr, /"on_limit" of a call cannot be "wait".*--session-limit/);
});
