// Calls that wait for room under `on_limit: wait`.
import assert from 'node:assert/strict';
import { SHELL_SERVER, WORKLOAD } from './paths.js';
import { Process } from './process.js';
import { notesOf, reported, textOf } from './result.js';
import { forAnyone } from './user.js';
import { waitFor } from './wait.js';

export const MIB = 2 ** 20;
/** A shared limit, and a call's, under which a second call of 80 MiB cannot run beside a first. */
export const SHARED = { memory: '128MiB', on_limit: 'wait' };
export const OWN = { memory: '100MiB' };
export const WAITED = /^forkfence: \S+ waited \d+\.\d s for (memory|processes) under .* limit of \w+\.$/;

/** The options of a session of the shell server with these resources. */
export const shell = (resources, options) => ({ server: [SHELL_SERVER], policy: { resources }, ...options });

/** Starts a call of a shell server that stays at its peak until `release()`. `peak()` waits for that peak. */
export function startCall(session, name, mode, options) {
  const path = (suffix) => session.scratch.path(`${name}.${suffix}`);
  const command = `echo $$ >${path('pid')}; exec ${forAnyone([WORKLOAD])} -r ${path('peak')} -u ${path('done')} ${mode}`;
  const result = session.call('run', { command }, options);
  result.catch(() => {});
  return {
    result,
    process: () => Process.announced(session.scratch, `${name}.pid`),
    peak: () => Process.announced(session.scratch, `${name}.peak`),
    release: () => (session.scratch.write(`${name}.done`), result),
  };
}

/** Waits until the daemon lists `count` calls that are "paused" or "held", and gives those. */
export function waitingCalls(daemon, how, count = 1) {
  return waitFor(`${count} ${how} calls`, async () => {
    const calls = (await daemon.list()).flatMap(({ calls }) => calls).filter(({ waiting }) => waiting === how);
    return calls.length === count && calls;
  });
}

/** The call ran to its end, and forkfence has at most said that it waited. */
export function assertFinished(result) {
  assert.deepEqual(notesOf(result).filter((note) => !WAITED.test(note)), []);
  assert.equal(reported(result, 'status'), 0, textOf(result).slice(-300));
}
