// A server that its launcher starts again.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Daemon, FIXTURE_SERVER, Process, Scratch, Session, assertStopped, assertUntouched, callLimits, reported, shellQuote,
  waitFor, workloadArgv,
} from './lib/index.js';

const SERVER = shellQuote(FIXTURE_SERVER);
const supervised = (command) => ['sh', '-c', `for run in 1 2 3; do ${command}; [ $? = 3 ] || break; done`];

/** Makes the server exit, with or without a reply, and waits until the next one answers. */
async function restart(session, tool, steps = []) {
  const { audit } = session;
  const exits = () => audit.events('process.exit', { status: 3 }).length;
  const before = exits();
  const call = session.steps(tool, [...steps, { exit: 3 }]);
  await waitFor('the server to exit', () => exits() > before);
  await session.client.ping();
  return { call };
}

async function assertCallsAreLimited(session) {
  assertStopped(await session.work('fork 20', { until: 'never' }), '8 processes');
  const result = await session.work('fork 7');
  assertUntouched(result);
  assert.equal(reported(result, 'ran'), 7);
}

for (const [how, command] of Object.entries({
  directly: SERVER,
  'through another launcher': shellQuote(['sh', '-c', `${SERVER}; exit`]),
  'in a subshell': `(${SERVER}; exit)`,
})) {
  test(`started again ${how}, twice, it keeps its calls' limits`, async (t) => {
    const session = await Session.open(t, { ...callLimits({ processes: 8 }), server: supervised(command) });
    for (let round = 0; round < 2; round++) {
      await restart(session, 'restart', [{ reply: true }]);
      await assertCallsAreLimited(session);
    }
    assert.equal(session.stderr, '');
  });
}

test('it outlives the timeout of the call that crashed the last one', async (t) => {
  const policy = { tools: { crash: { resources: { timeout: '3s' } } }, resources: { call: { processes: 8 } } };
  const session = await Session.open(t, { policy, server: supervised(SERVER) });
  const { call } = await restart(session, 'crash');
  assertStopped(await call, 'timeout');
  await assertCallsAreLimited(session);
});

test('a daemon that has itself been restarted still knows it', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ ...callLimits({ processes: 8 }), server: supervised(SERVER) });
  await daemon.restart('SIGKILL');
  await restart(session, 'restart', [{ reply: true }]);
  await assertCallsAreLimited(session);
});

test('a new server with another command line is not taken on trust, and the user is warned', async (t) => {
  const session = await Session.open(t, { server: supervised(`${SERVER} --tools tool$run`) });
  await restart(session, 'restart', [{ reply: true }]);
  await session.call('work');
  await waitFor('the warning', () => /a different command now has its output.* not held to their limits/.test(session.stderr));
});

test('a call that runs what the server ran at its start is still held to its limits', async (t) => {
  const scratch = new Scratch();
  const argv = workloadArgv('fork 20', scratch, { ready: 'worker', until: 'done' });
  const server = ['sh', '-c', `${shellQuote(argv)} >/dev/null & until [ -s ${scratch.path('worker')} ]; do :; done; exec ${SERVER}`];
  const session = await Session.open(t, { ...callLimits({ processes: 8 }), server, scratch });
  const worker = await Process.announced(scratch, 'worker');
  scratch.write('done');
  await session.audit.event('process.exit', { pid: worker.pid });
  assertStopped(await session.steps('work', [{ run: argv }]), '8 processes');
  const { call } = session.audit.events('call.start').at(-1);
  assert.equal(session.audit.events('process.exec').at(-1).call, call);
});
