// The kinds of call in a soak: how often each is made, what it runs, and what must come of it.
import assert from 'node:assert/strict';
import { WORKLOAD, assertDenied, assertStopped, forAnyone, notesOf, reported, textOf } from '../e2e/lib/index.js';
import { WRITER } from '../e2e/lib/paths.js';

const [workload, writer] = forAnyone([WORKLOAD, WRITER]);
const forever = `exec ${workload} -u /nonexistent`;
/** The file has no name, so it goes with its call. */
const write = (mib) => `f=$(mktemp); exec 3>$f; rm $f; ${writer} write ${mib} /dev/fd/3`;

function assertPassed(result) {
  assert.ok(!result.isError, 'an innocent call failed');
}

const assertRan = (count) => (result) => {
  assertPassed(result);
  assert.match(textOf(result), /status=0$/m);
  if (count) assert.equal(reported(result, 'ran'), count);
};

/** Either all its children ran, or its own reply says why not. */
const forksOrIsTold = (count, options = '') => ({
  command: `exec ${workload} ${options} fork ${count}`,
  lostForks: (result) => reported(result, 'ran') !== count,
  check: (result) => assert.ok(reported(result, 'ran') === count || notesOf(result).length, 'it lost children in silence'),
});

const stoppedAt = (limit) => ({ guilty: true, check: (result) => assertStopped(result, limit) });

/** By tool. `share` is in 10,000, and `echo` has the rest. `rules` are the tool's in the policy. With `ends`,
 * the call's end kills its processes. `checkWithDaemon` must hold too, unless the daemon was away meanwhile. */
export const KINDS = {
  counted: { share: 100, rules: { limits: [{ counter: 'calls', window: 'day', max: 1e9 }] }, check: assertPassed },
  denied: { share: 50, rules: { action: 'deny' }, check: assertDenied },
  forks: { share: 40, command: `exec ${workload} fork 7`, rules: { resources: { processes: 8 } }, check: assertRan(7) },
  threads: { share: 10, command: `exec ${workload} threads 4`, check: assertRan() },
  zombies: { share: 10, command: `exec ${workload} zombies 3`, check: assertRan() },
  heirs: { share: 5, command: `exec ${workload} relay 3 1`, check: assertRan() },
  lingers: { share: 10, command: 'sleep 0.05 >/dev/null 2>&1 &', check: assertRan() },
  escapes: {
    share: 5,
    command: `${forever} escape >/dev/null 2>&1`,
    rules: { resources: { on_return: 'kill' } },
    ends: true,
    check: assertPassed,
  },
  storm: { share: 10, command: `${forever} fork 12`, rules: { resources: { processes: 4 } }, ...stoppedAt('processes') },
  hog: { share: 3, command: `${forever} allocate 16`, rules: { resources: { memory: '8MiB' } }, ...stoppedAt('memory') },
  writes: { share: 3, command: write(1), rules: { resources: { disk_writes: '4MiB' } }, check: assertRan() },
  fills: { share: 3, command: `${write(16)}; ${forever} idle`, rules: { resources: { disk_writes: '4MiB' } }, ...stoppedAt('disk') },
  slow: { share: 3, command: `${forever} idle`, rules: { resources: { timeout: '50ms' } }, ...stoppedAt('time') },
  cancelled: { share: 10, command: 'exec sleep 0.3', ends: true, check: assertPassed },
  refused: { share: 5, rules: { resources: { processes: 4, on_limit: 'refuse' } }, ...forksOrIsTold(7) },
  crowd: { share: 0, ...forksOrIsTold(12) },
  patient: { share: 0, ...forksOrIsTold(12, '-h 50'), checkWithDaemon: assertRan(12) },
  victim: { share: 0, command: `${forever} idle`, ...stoppedAt('operator') },
  echo: { share: Infinity, check: assertPassed },
};

export const POLICY = {
  tools: Object.fromEntries(Object.entries(KINDS).flatMap(([tool, { rules }]) => (rules ? [[tool, rules]] : []))),
};

/** For a session that has room for one call of `crowd`, and not for two. */
export const CROWDED_POLICY = { resources: { session: { processes: 20 } } };
/** The same for `patient`, whose calls wait for that room. */
export const WAITING_POLICY = { resources: { session: { processes: 24, on_limit: 'wait' }, call: { processes: 14 } } };

/** `chance` is from 0 to 1. */
export function pickTool(chance) {
  let left = chance * 10_000;
  for (const tool in KINDS) if ((left -= KINDS[tool].share) < 0) return tool;
}
