// A gate's part in `on_limit: wait`, with a real daemon and probe. held-calls.test.js has long waits and rare orders.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Daemon, HttpFence, Process, Scratch, assertDenied, textOf, waitFor, workloadArgv } from './lib/index.js';
import { reload } from './lib/reload.js';
import { OWN, SHARED, WAITED, assertFinished, shell, startCall, waitingCalls } from './lib/waiting.js';

/** The server and a call of `fork 8` leave no room for another call to begin. */
const FEW_PROCESSES = { session: { processes: 12, on_limit: 'wait' }, call: { processes: 9 } };

/** Each gives a session of the shell server whose `call` goes through a client of the official SDK. */
const SESSIONS = {
  run: (t, daemon, resources) => daemon.session(shell(resources)),
  async proxy(t, daemon, resources) {
    const proxy = daemon.keep(await HttpFence.open(t, { daemon, ...shell(resources) }));
    const client = await proxy.connect('legacy');
    return Object.assign(proxy, { call: (name, args, options) => client.callTool({ name, arguments: args }, undefined, options) });
  },
};

for (const [command, open] of Object.entries(SESSIONS)) {
  for (const [how, resources, mode, cause] of [
    ['held', FEW_PROCESSES, 'fork 8', "processes under the session's limit of 12"],
    ['paused', { session: SHARED, call: OWN }, 'allocate 80', "memory under the session's limit of 128MiB"],
  ]) {
    test(`a ${how} call of ${command} tells its client what it waits for`, async (t) => {
      const daemon = await Daemon.open(t);
      const session = await open(t, daemon, resources);
      const first = startCall(session, 'first', mode);
      await first.peak();
      const seen = [];
      const second = startCall(session, 'second', mode, { onprogress: (step) => seen.push(step) });

      await waitingCalls(daemon, how);
      await waitFor('progress twice', () => seen.length >= 2);
      assert.deepEqual(seen[0], { progress: 1e-9, message: `forkfence: run waits for ${cause}.` });
      assert.ok(seen.every(({ progress }, i) => !i || progress > seen[i - 1].progress), JSON.stringify(seen));
      await first.release();
      const result = await second.release();
      assertFinished(result);
      assert.match(result.content.at(-1).text, WAITED);
    });
  }
}

/** A session in which `first` runs, and `second` is held. */
async function holdSecond(t, tools, options) {
  const daemon = await Daemon.open(t);
  const session = await daemon.session(shell({}, { policy: { resources: FEW_PROCESSES, tools } }));
  const first = startCall(session, 'first', 'fork 8');
  await first.peak();
  const second = startCall(session, 'second', 'idle', options);
  const [{ id }] = await waitingCalls(daemon, 'held');
  return { daemon, session, first, second, id };
}

test('a held call that is cancelled is neither run, charged nor logged', async (t) => {
  const abort = new AbortController();
  const { daemon, session, first, id } = await holdSecond(t, { run: { rate_limit: '2/hour' } }, { signal: abort.signal });

  abort.abort();
  await waitingCalls(daemon, 'held', 0);
  await first.release();
  assertFinished(await startCall(session, 'third', 'idle').release());
  await session.close();
  assert.equal(session.scratch.has('second.pid'), false);
  assert.deepEqual(daemon.audit.events().filter(({ call }) => call === id), []);
});

test('a held call outlasts a restart of the daemon, and is charged once', async (t) => {
  const { daemon, session, first, second } = await holdSecond(t, { run: { rate_limit: '3/hour' } });

  await daemon.restart('SIGKILL');
  await waitingCalls(daemon, 'held');
  await first.release();
  assertFinished(await second.release());
  assertFinished(await startCall(session, 'third', 'idle').release());
  assertDenied(await startCall(session, 'fourth', 'idle').release(), /rate limit/);
});

test('a reload denies a held call, and the session goes on', async (t) => {
  const { daemon, session, first, second, id } = await holdSecond(t);

  await reload(daemon, session, { resources: FEW_PROCESSES, tools: { run: { action: 'deny' } } });
  assertDenied(await second.result);
  await daemon.audit.event('call.start', { call: id, decision: 'deny', rule: 'tools.run.action' });
  await waitingCalls(daemon, 'held', 0);
  assertFinished(await first.release());
});

test('a held call is refused when its session ends', async (t) => {
  const { session, second } = await holdSecond(t);

  session.gate.kill('SIGTERM');
  assert.match(textOf(await second.result), /the session ended while the call waited/);
  await session.gate.gone();
  assert.equal(session.scratch.has('second.pid'), false);
});

/** Starts `forkfence exec` with a workload that stays at its peak until `done` exists. */
function exec(daemon, scratch, name, mode) {
  return daemon.command(['exec', '--tool', name, '--', ...workloadArgv(mode, scratch, { ready: name, until: 'done' })]);
}

for (const [how, resources, mode, cause] of [
  ['held', { host: { processes: 11, on_limit: 'wait' }, call: { processes: 9 } }, 'fork 8', "processes under the host's limit of 11"],
  ['paused', { host: SHARED, call: OWN }, 'allocate 80', "memory under the host's limit of 128MiB"],
]) {
  test(`exec says once that its command is ${how}, and then how long it waited`, async (t) => {
    const daemon = await Daemon.open(t, { policy: { resources } });
    const scratch = new Scratch();
    const first = exec(daemon, scratch, 'first', mode);
    await Process.announced(scratch, 'first');
    const second = exec(daemon, scratch, 'second', mode);

    await waitFor('a wait of 2 s', async () => (await waitingCalls(daemon, how))[0].waited_ms >= 2000);
    scratch.write('done');
    const { status, stderr } = await second;
    assert.deepEqual([(await first).status, status], [0, 0]);
    assert.equal(stderr.replace(/waited \S+ s/, 'waited N s'), `forkfence: second waits for ${cause}.\nforkfence: second waited N s for ${cause}.\n`);
  });
}
