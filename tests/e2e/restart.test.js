import assert from 'node:assert/strict';
import { chmodSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import {
  Daemon, FORKFENCE, NOBODY, Process, STRANGER, Scratch, assertDenied, assertStopped, assertUntouched, callLimits,
  notesOf, reported, runToEnd, textOf, waitFor, workloadArgv,
} from './lib/index.js';

const toolCall = (id) => ({ id, method: 'tools/call', params: { name: 'work', arguments: {} } });
const said = (session, text) => waitFor(`"${text}" on stderr`, () => session.stderr.includes(text));

test('a limit holds while the daemon is dead, and the agent is told after the restart', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 10, on_limit: 'refuse' }) });
  const { scratch } = session;
  const result = session.work('fork 50', { after: 'go', ready: 'peak', until: 'done', report: 'report' });
  await daemon.audit.event('process.exec', { evidence: 'match' });

  await daemon.stop('SIGKILL');
  scratch.write('go');
  const parent = await Process.announced(scratch, 'peak');
  assert.equal(parent.descendants().filter(({ alive }) => alive).length, 9);

  await daemon.start();
  scratch.write('done');
  assert.match(notesOf(await result).join(), /limit of 10 processes/);
  assert.equal(reported(scratch.read('report'), 'ran'), 9);
});

test('a call that reached its limit while the daemon was dead is stopped', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ memory: '64MiB' }) });
  const result = session.work('allocate 512', { after: 'go' });
  const job = new Process((await daemon.audit.event('process.exec', { evidence: 'match' })).pid);

  await daemon.stop('SIGKILL');
  session.scratch.write('go');
  await job.gone();
  await daemon.start();
  assertStopped(await result, 'memory');
});

for (const scope of ['grant', 'global', 'session']) {
  test(`a ${scope} limit of 10 calls has admitted 10 in all after SIGKILL in the middle of a call`, async (t) => {
    const daemon = await Daemon.open(t);
    const policy = { tools: { work: { limits: [{ counter: 'calls', window: 'hour', max: 10, scope }] } } };
    const session = await daemon.session({ uid: NOBODY, policy });
    for (let i = 0; i < 3; i++) await session.call('work');
    const interrupted = session.work('idle', { ready: 'up', until: 'done' });
    await Process.announced(session.scratch, 'up');

    await daemon.restart('SIGKILL');
    session.scratch.write('done');
    assertUntouched(await interrupted);
    for (let i = 0; i < 6; i++) assertUntouched(await session.call('work'));
    assertDenied(await session.call('work'), /rate limit/);
    assert.equal(session.receivedCalls().length, 10);
  });
}

test('a call made while the daemon is down is held, and runs under its limits once it is back', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 10 }) });
  await daemon.stop('SIGKILL');
  await said(session, 'the daemon has gone');
  const held = session.work('fork 50', { until: 'never' });

  assert.deepEqual(session.receivedCalls(), []);
  await daemon.start();
  assertStopped(await held, 'processes');
});

// A gate that backed off would miss a daemon that is up only between two restarts, and refuse the call.
test('a gate does not back off while a call waits for the daemon', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY });
  await daemon.stop('SIGKILL');
  await said(session, 'the daemon has gone');
  let attempts = 0;
  rmSync(daemon.socket);
  const listener = createServer((socket) => {
    attempts++;
    socket.destroy();
  }).listen(daemon.socket);
  chmodSync(daemon.socket, 0o666);

  try {
    assert.match(textOf(await session.call('work')), /the daemon does not answer/);
  } finally {
    listener.close();
  }
  // Backing off makes at most 12 attempts in the 5 seconds.
  assert.ok(attempts > 24, `${attempts} attempts`);
});

test('--daemon-wait holds a call for longer than a gate does by default', async (t) => {
  const daemon = await Daemon.open(t);
  const patient = await daemon.session({ uid: NOBODY, flags: ['--daemon-wait', '1m'] });
  const usual = await daemon.session({ uid: NOBODY });
  await daemon.stop('SIGKILL');
  await said(patient, 'are refused after 60 s');
  const held = patient.call('work');

  assert.match(textOf(await usual.call('work')), /refused work: the daemon does not answer/);
  await daemon.start();
  assertUntouched(await held);
});

test('--daemon-wait takes only a duration within its bounds', async () => {
  for (const value of ['soon', '0s', '2h']) {
    const { status, stderr } = await runToEnd([FORKFENCE, 'run', '--daemon-wait', value, '--', 'true']);
    assert.match(stderr, /--daemon-wait takes a duration from 1s to 1h/);
    assert.equal(status, 2);
  }
});

test('a call that the dead daemon never answered is asked again, and counted once', async (t) => {
  const daemon = await Daemon.open(t);
  const policy = { tools: { work: { limits: [{ counter: 'calls', window: 'hour', max: 2 }] } } };
  const session = await daemon.session({ uid: NOBODY, policy });
  const bytesRead = () => readFileSync(`/proc/${session.gate.pid}/io`, 'utf8').match(/rchar: (\d+)/)[1];
  daemon.process.kill('SIGSTOP');
  const before = bytesRead();
  const unanswered = session.call('work');
  await waitFor('the gate to read the call', () => bytesRead() !== before);

  await daemon.restart('SIGKILL');
  assertUntouched(await unanswered);
  assertUntouched(await session.call('work'));
  assertDenied(await session.call('work'), /rate limit/);
});

test('a command under exec outlives a restart, and stays under its limits', async (t) => {
  const daemon = await Daemon.open(t);
  const scratch = new Scratch(NOBODY);
  const command = workloadArgv('fork 50', scratch, { after: 'go', until: 'never' });
  const ended = daemon.command(['exec', '--limit', 'processes=10', '--tool', 'work', '--', ...command], { uid: NOBODY });
  await daemon.audit.event('process.exec');

  await daemon.restart('SIGKILL');
  scratch.write('go');
  const { status, stderr } = await ended;
  assert.match(stderr, /stopped work: .* 10 processes/);
  assert.equal(status, 137);
});

test('calls are refused when the daemon stays down, other traffic goes on, and all is put right later', async (t) => {
  const daemon = await Daemon.open(t);
  const policy = { tools: { work: { limits: [{ counter: 'calls', window: 'hour', max: 2 }] } } };
  const session = await daemon.rawSession({ uid: NOBODY, policy });
  const running = session.call('work', { steps: [{ until: session.scratch.path('done') }] });
  await waitFor('the call to arrive', () => session.receivedCalls().length);
  await daemon.stop('SIGKILL');
  await said(session, 'the daemon has gone');

  // At 5 s each, these would outlast the wait for the ping's reply.
  const ids = Array.from({ length: 10 }, (_, i) => `held ${i}`);
  for (const id of ids) session.send(toolCall(id));
  session.scratch.write('done');
  assert.deepEqual((await session.request('ping')).result, {});
  assertUntouched(await running);
  for (const id of ids) assert.match(textOf((await session.reply(id)).result), /refused work: the daemon does not/);

  await daemon.start();
  assertUntouched(await session.call('work'));
  assert.equal(session.receivedCalls().length, 2);
  await daemon.audit.event('call.end', { call: `${(await daemon.list())[0].id}-1`, outcome: 'ok' });
  assert.deepEqual(daemon.audit.events('call.start', { rule: 'unavailable' }).map((event) => event.request_id), ids);
  assert.deepEqual((await daemon.list())[0].calls, []);
});

test('--observe does not let a call past a ceiling whose daemon is down', async (t) => {
  const daemon = await Daemon.open(t, callLimits({ processes: 10 }));
  const session = await daemon.session({ uid: NOBODY, flags: ['--observe'] });
  await daemon.stop('SIGKILL');

  assert.match(textOf(await session.call('work')), /refused work/);
  assert.deepEqual(session.receivedCalls(), []);
});

test('a call that was cancelled while the daemon was down ends when it is back', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY });
  const controller = new AbortController();
  const result = session.work('idle', { ready: 'job', until: 'never' }, { signal: controller.signal });
  const job = await Process.announced(session.scratch, 'job');

  await daemon.stop('SIGKILL');
  controller.abort();
  await assert.rejects(result);
  await session.client.ping();
  await daemon.start();
  await job.gone();
});

test('a session that ends while the daemon is down leaves no process', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.rawSession({ uid: NOBODY });
  await session.background('escape', { ready: 'job' });
  const job = await Process.announced(session.scratch, 'job');

  await daemon.stop('SIGKILL');
  assert.equal((await session.close()).status, 0);
  assert.ok(!job.alive);
  await daemon.start();
  await daemon.idle();
});

test('a session whose gate died while the daemon was down is ended, and no other', async (t) => {
  const daemon = await Daemon.open(t);
  const [orphan, other] = [await daemon.session({ uid: NOBODY }), await daemon.session({ uid: NOBODY })];
  for (const session of [orphan, other]) await session.background('escape', { ready: 'job' });
  const [doomed, spared] = await Promise.all([orphan, other].map(({ scratch }) => Process.announced(scratch, 'job')));

  await daemon.stop('SIGKILL');
  orphan.gate.kill();
  await orphan.gate.gone();
  assert.ok(doomed.alive);
  await daemon.start();
  await doomed.gone();
  assertUntouched(await other.call('work'));
  assert.ok(spared.alive);
});

test("a restart gives live sessions the new daemon's ceiling", async (t) => {
  const daemon = await Daemon.open(t, { policy: {} });
  const session = await daemon.session({ uid: NOBODY });
  daemon.scratch.policy({ default: 'deny' });
  await daemon.restart();
  await said(session, 'the daemon is back');
  assertDenied(await session.call('work'), /ceiling/);
});

test('restarts under load lose no session and no call', async (t) => {
  const daemon = await Daemon.open(t);
  const sessions = [];
  for (const uid of [NOBODY, STRANGER]) sessions.push(await daemon.session({ uid, ...callLimits({ processes: 10 }) }));
  const ids = async () => (await daemon.list()).map(({ id }) => id).sort();
  const before = await ids();
  const results = new Map(sessions.map((session) => [session, []]));
  let loaded = true;
  const load = Promise.all(
    [...sessions, ...sessions].map(async (session) => {
      while (loaded) results.get(session).push(await session.work('fork 3'));
    }),
  );

  try {
    for (const signal of ['SIGTERM', 'SIGKILL', 'SIGKILL', 'SIGTERM', 'SIGKILL']) {
      await daemon.restart(signal);
      for (const answered of results.values()) {
        const count = answered.length;
        await waitFor('more calls of each session', () => answered.length > count + 10);
      }
    }
  } finally {
    loaded = false;
    await load;
  }
  for (const result of [...results.values()].flat()) {
    assertUntouched(result);
    assert.equal(reported(result, 'ran'), 3);
  }
  assert.deepEqual(await ids(), before);
  for (const session of sessions) assertStopped(await session.work('fork 50', { until: 'never' }), 'processes');
});
