// A call that loses forks at a limit and lives on is told so, and the log names it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  COMMANDS_SERVER, Daemon, Process, Session, assertStopped, assertUntouched, callLimits, notesOf, reported, waitFor,
  workload, workloadInBackground,
} from './lib/index.js';

const lastCall = ({ audit }) => audit.events('call.start').at(-1).call;

async function assertToldOfLoss(session, result, level) {
  assert.ok(reported(result, 'ran') < 12 && !result.isError, JSON.stringify(result));
  assert.deepEqual(notesOf(result), [
    `forkfence: refused some of what run_command tried to start: the ${level} reached its limit of 40 processes. Run fewer at once.`,
  ]);
  const event = await session.audit.event('limit', { call: lastCall(session) });
  assert.deepEqual([event.action, event.level, event.limit, event.max], ['refuse', level, 'processes', 40]);
}

/** Starts a call that holds 35 processes. */
async function crowd(session) {
  const result = session.run(workload('fork 34', session.scratch, { ready: 'crowd', until: 'done' }));
  await Process.announced(session.scratch, 'crowd');
  return { result };
}

test("the call that survives the session's limit is told of the children that it lost", async (t) => {
  const session = await Session.shell(t, { policy: { resources: { session: { processes: 40 } } } });
  const largest = await crowd(session);
  await assertToldOfLoss(session, await session.run(workload('fork 12')), 'session');
  assertStopped(await largest.result, '40 processes');
});

test("the same at the host's limit, where the call that ends is another session's", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: { processes: 40 } } } });
  const shell = { server: COMMANDS_SERVER };
  const [first, second] = [await daemon.session(shell), await daemon.session(shell)];
  const largest = await crowd(first);
  await assertToldOfLoss(second, await second.run(workload('fork 12')), 'host');
  assertStopped(await largest.result, '40 processes');
});

test("under a session's on_limit refuse, each call that loses a fork is told, and no other", async (t) => {
  const session = await Session.shell(t, { policy: { resources: { session: { processes: 40, on_limit: 'refuse' } } } });
  const largest = await crowd(session);
  for (let round = 0; round < 3; round++) await assertToldOfLoss(session, await session.run(workload('fork 12')), 'session');
  session.scratch.write('done');
  assertUntouched(await largest.result);
});

test('a job that outlives its call is told of again when it loses more, and logged once', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 4, on_limit: 'refuse' }));
  const { scratch, audit } = session;
  const storm = workload('fork 10', scratch, { after: 'go' });
  await session.run(`(until [ -e ${scratch.path('done')} ]; do (${storm}); done) >/dev/null 2>&1 &`);
  scratch.write('go');
  for (let round = 0; round < 3; round++) {
    const notes = await waitFor('a note', async () => notesOf(await session.run('true'))[0]);
    assert.match(notes, /refused some of what run_command tried to start: it reached its limit of 4 processes/);
  }
  scratch.write('done');
  assert.equal(audit.events('limit').length, 1);
});

test('notes that wait for a result outlast a restart of the daemon, and come once', async (t) => {
  const daemon = await Daemon.open(t);
  const policy = { resources: { call: { processes: 20 }, session: { processes: 40, on_limit: 'refuse' } } };
  const session = await daemon.session({ policy, server: COMMANDS_SERVER });
  const { scratch, audit } = session;
  await session.run(workloadInBackground('fork 30', scratch, { after: 'go', until: 'never' }));
  scratch.write('go');
  await audit.event('call.end');
  const calls = [];
  for (const ready of ['first', 'second', 'third']) {
    calls.push(session.run(workload('fork 15', scratch, { ready, until: ready === 'third' ? 'told' : 'done' })));
    await Process.announced(scratch, ready);
  }
  await audit.event('limit', { level: 'session' });
  await daemon.restart('SIGKILL');
  scratch.write('told');
  assert.match(notesOf(await calls.pop()).join(), /the session reached its limit of 40.* limit of 20 processes.* an earlier call/);

  // The daemon forgets a note only after it has sent it, so that a crash cannot lose one.
  await daemon.list();
  await daemon.restart('SIGKILL');
  scratch.write('done');
  (await Promise.all(calls)).forEach(assertUntouched);
});

for (const level of ['call', 'session']) {
  test(`a refusal at the ${level}'s limit is told once, however soon the daemon is killed afterwards`, async (t) => {
    const daemon = await Daemon.open(t);
    const policy = { resources: { [level]: { processes: 10, on_limit: 'refuse' } } };
    const session = await daemon.session({ policy, server: COMMANDS_SERVER });
    const { scratch } = session;
    const storm = workloadInBackground('fork 15', scratch, { ready: 'up', until: 'done' });
    assert.equal(notesOf(await session.run(`${storm} until test -s ${scratch.path('up')}; do :; done`)).length, 1);
    await daemon.list();

    await daemon.restart('SIGKILL');
    scratch.write('done');
    await session.audit.event('call.end');
    assertUntouched(await session.run('true'));
  });
}
