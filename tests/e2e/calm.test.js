import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Daemon, NOBODY, assertStopped, assertUntouched, callLimits, waitFor, workloadArgv } from './lib/index.js';

const ANYONE_MAY_LOAD = readFileSync('/proc/sys/kernel/unprivileged_bpf_disabled', 'utf8').startsWith('0');

/** Starts a call, and stops the daemon once the server has it. `steps` follow. */
async function callPastStoppedDaemon(daemon, session, steps) {
  const { scratch } = session;
  const result = session.steps('work', [{ touch: scratch.path('read') }, { until: scratch.path('go') }, ...steps]);
  await scratch.until('read');
  daemon.process.kill('SIGSTOP');
  scratch.write('go');
  return { result };
}

test('the reply to a call that started nothing does not wait for the daemon', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session();
  const { result } = await callPastStoppedDaemon(daemon, session, []);

  assertUntouched(await result);
  assert.doesNotMatch(session.stderr, /does not answer/);
  daemon.process.kill('SIGCONT');
  assert.equal((await daemon.audit.event('call.end')).outcome, 'ok');
});

test('the reply to a call that forked waits for its fate, though the daemon has read no event', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session(callLimits({ processes: 0 }));
  const steps = [{ run: workloadArgv('idle', session.scratch) }, { touch: session.scratch.path('ran') }];
  const { result } = await callPastStoppedDaemon(daemon, session, steps);

  await session.scratch.until('ran');
  daemon.process.kill('SIGCONT');
  assertStopped(await result, 'processes');
});

test("a reply does not overtake an operator's stop that reached the gate first", async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session();
  const { scratch } = session;
  const [server] = session.gate.descendants();
  const written = () => readFileSync(`/proc/${server.pid}/io`, 'utf8').match(/^syscw: (\d+)/m)[1];

  // Such a stop raises no pulse. The gate finds both waiting, and its poll gives them in any order.
  for (let round = 1; round <= 3; round++) {
    const result = session.steps('work', [{ touch: scratch.path(`read${round}`) }, { until: scratch.path(`go${round}`) }]);
    await scratch.until(`read${round}`);
    const { call } = await waitFor('the call', () => daemon.audit.events('call.start')[round - 1]);
    session.gate.kill('SIGSTOP');
    try {
      assert.equal((await daemon.command(['kill', call])).status, 0);
      const before = written();
      scratch.write(`go${round}`);
      await waitFor('the reply', () => written() !== before);
    } finally {
      session.gate.kill('SIGCONT');
    }
    assert.ok((await result).isError);
  }
});

test("a user's gate has one page of the probe's, which it can never write", async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY });
  assertUntouched(await session.call('work'));
  const mappings = readFileSync(`/proc/${session.gate.pid}/smaps`, 'utf8').split(/^(?=[0-9a-f]+-)/m);
  const pages = mappings.filter((mapping) => mapping.includes('bpf-map'));

  assert.equal(pages.length, ANYONE_MAY_LOAD ? 0 : 1);
  for (const page of pages) assert.doesNotMatch(page.match(/^VmFlags:.*/m)[0], / (wr|mw)\b/);
});
