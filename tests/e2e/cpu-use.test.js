// The CPU time of processes that still run, where no limit needs it counted.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';
import { COMMANDS_SERVER, Process, assertUntouched, workload } from './lib/index.js';

const BURNT_MS = 400;

/** A call whose process has used BURNT_MS, and now sleeps until `finish` is called. */
async function burn(t) {
  const daemon = await openWatched(t);
  const session = await daemon.session({ server: COMMANDS_SERVER });
  const result = session.run(workload(`burn ${BURNT_MS}`, session.scratch, { ready: 'burnt', until: 'done' }));
  const burner = await Process.announced(session.scratch, 'burnt');
  const finish = async () => {
    session.scratch.write('done');
    assertUntouched(await result);
  };
  return { daemon, session, burner, finish };
}

/** /proc counts in hundredths of a second, and the shell has used a little too. */
function assertUsedBy(ms, processes) {
  const most = processes.reduce((sum, { ticks }) => sum + ticks * 10 + 50, 0);
  assert.ok(ms >= BURNT_MS && ms <= most, `${ms} ms is not from ${BURNT_MS} to ${most}`);
}

test('ps shows the CPU time of a running call and of its server, and counts it once', async (t) => {
  const { daemon, session, burner, finish } = await burn(t);
  const [server] = session.gate.descendants();
  const serverMs = server.ticks * 10;

  for (let look = 0; look < 2; look++) {
    const [{ usage, calls }] = await daemon.list();
    assertUsedBy(calls[0].usage.cpu_ms, [burner]);
    assertUsedBy(usage.cpu_ms, [server, burner]);
    assert.ok(usage.cpu_ms - calls[0].usage.cpu_ms >= serverMs - 50, `the session has used ${usage.cpu_ms} ms`);
  }
  await finish();
  const { cpu_ms: total } = await daemon.audit.event('call.end');
  assert.ok(total >= BURNT_MS && total < 2 * BURNT_MS, `the call used ${total} ms`);
});

test('the dashboard shows the CPU time of a running call', async (t) => {
  const { daemon, burner, finish } = await burn(t);
  const dashboard = await Dashboard.open(daemon);
  const { call } = await daemon.audit.event('call.start');

  assertUsedBy((await dashboard.get(`call?id=${call}`)).cpu_ms, [burner]);
  await finish();
});
