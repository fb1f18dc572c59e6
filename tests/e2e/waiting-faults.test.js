// Nothing stays paused, whatever happens to the session, its gate or the daemon.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Daemon, Process, Session, assertProbeEmpty, waitFor } from './lib/index.js';
import { seededBelow } from './lib/random.js';
import { Programs } from './lib/rules.js';
import { OWN, SHARED, assertFinished, shell, startCall, waitingCalls } from './lib/waiting.js';

const WAITS = { session: SHARED, call: OWN };
const KEPT = { session: { ...SHARED, on_session_end: 'keep' }, call: OWN };
const SEED = Number(process.env.SEED ?? Date.now() % 1e9);

/** A small first call, and a second that is paused for it although both would fit. */
async function pauseSecond(session) {
  const first = startCall(session, 'first', 'allocate 10');
  await first.peak();
  // It writes nothing to the server, which may be gone when it goes on.
  const second = startCall(session, 'second', '-o /dev/null allocate 80');
  const paused = await second.process();
  await waitFor('it to be stopped', () => paused.stopped);
  return { first, second, paused };
}

// The first call would stop keeping its room after 10 s, so the second must get to its peak well before that.
const goesOn = (session) => waitFor('the paused call to go on', () => session.scratch.has('second.peak'), 5000);

for (const signal of ['SIGKILL', 'SIGTERM']) {
  test(`a paused call goes on when the daemon gets ${signal}, and the next daemon knows its wait`, async (t) => {
    const daemon = await Daemon.open(t);
    const session = await daemon.session(shell(WAITS));
    const { first, second } = await pauseSecond(session);
    const { id } = await waitFor('a wait of 200 ms', async () => (await waitingCalls(daemon, 'paused')).find((call) => call.waited_ms >= 200));
    const helpers = daemon.process.descendants();
    await daemon.stop(signal);
    await goesOn(session);
    await Promise.all(helpers.map((helper) => helper.gone()));
    await daemon.start();
    for (const call of [first, second]) assertFinished(await call.release());
    assert.ok((await daemon.audit.event('call.end', { call: id })).waited_ms >= 200);
  });
}

test("if the daemon's child is killed with it, the next daemon resumes the call", async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session(shell(WAITS));
  const { first, second, paused } = await pauseSecond(session);
  const helpers = daemon.process.descendants();
  daemon.process.kill('SIGSTOP');
  await waitFor('the daemon to be stopped', () => daemon.process.stopped);
  helpers.forEach((helper) => helper.kill());
  await daemon.stop('SIGKILL');
  assert.equal(paused.stopped, true);
  await daemon.start();
  for (const call of [first, second]) assertFinished(await call.release());
});

test('a paused call that is kept goes on when its gate is killed', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session(shell(KEPT));
  const { first, second } = await pauseSecond(session);
  session.gate.kill();
  await goesOn(session);
  [first, second].forEach((call) => call.release());
});

test('a paused call ends with its session, whether the gate or its private daemon is killed', async (t) => {
  for (const victim of ['gate', 'daemon']) {
    const session = await Session.open(t, shell(WAITS));
    const { paused } = await pauseSecond(session);
    const all = session.gate.descendants();
    const daemon = all.find((one) => one.descriptors().some(({ target }) => target.includes('bpf_link')));
    (victim === 'gate' ? session.gate : daemon).kill();
    await Promise.all([paused, ...all].map((one) => one.gone(10_000)));
  }
});

test('a paused call can be cancelled or killed, and leaves nothing behind', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session(shell(WAITS));
  const { first, paused } = await pauseSecond(session);
  const [{ id }] = await waitingCalls(daemon, 'paused');
  assert.equal((await daemon.command(['kill', id])).status, 0);
  await paused.gone();

  const cancel = new AbortController();
  const third = startCall(session, 'third', 'allocate 80', { signal: cancel.signal });
  await waitFor('it to be stopped', async () => (await third.process()).stopped);
  cancel.abort();
  await (await third.process()).gone();
  await first.release();
  await session.close();
  await assertProbeEmpty(daemon);
});

test('a paused call goes on when a reload lifts the rule that fenced it', async (t) => {
  const programs = new Programs();
  const daemon = await Daemon.open(t, { policy: { resources: WAITS, fence: [{ program: programs.path('fenced/') }] } });
  const agent = await programs.start(t, [programs.shell('fenced/robot')]);
  t.after(() => programs.write('done'));
  await agent.say('workload -r first.peak -u done allocate 10 >/dev/null &');
  await Process.announced(programs, 'first.peak');
  await agent.say('workload -r second.peak -u done allocate 80 >/dev/null &');
  await waitingCalls(daemon, 'paused');
  await daemon.reload({ resources: WAITS });
  await goesOn({ scratch: programs });
  programs.write('done');
});

test(`after SIGKILL of the daemon or the gate at random moments, nothing stays paused (SEED=${SEED})`, async (t) => {
  const daemon = await Daemon.open(t);
  const random = seededBelow(SEED);
  for (let round = 0; round < 12; round++) {
    const session = await daemon.session(shell(KEPT));
    const calls = Array.from({ length: 6 }, (_, n) => startCall(session, `call${n}`, `-h ${1 + random(40)} allocate 40`));
    calls.forEach((call) => call.release());
    await calls[0].process();
    await sleep(random(150));
    const processes = session.gate.descendants();
    const killsDaemon = round % 3 > 0;
    if (killsDaemon) await daemon.stop('SIGKILL');
    else session.gate.kill();
    const atWork = () => [...processes, ...session.gate.descendants()].filter((one) => one.alive);
    await waitFor('only the server to be left', () => atWork().every((one) => one.pid === processes[0]?.pid));
    if (killsDaemon) await daemon.start();
    await session.close();
  }
});
