// The benchmarks' C programs, and running one in and around a fence.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { FORKFENCE, ROOT, runToEnd } from '../../e2e/lib/index.js';

export const program = (name) => resolve(ROOT, process.env.BENCH_PROGRAMS ?? 'build/bench', name);

export async function outputOf(argv) {
  const { status, stdout, stderr } = await runToEnd(argv);
  assert.equal(status, 0, stderr);
  return stdout;
}

/** The same command line as one call, with limits that it stays under. */
export const inFence = (argv, flags = [], forkfence = FORKFENCE) =>
  [forkfence, 'exec', '--limit', 'processes=512,memory=8Gi', ...flags, '--tool', 'bench', '--', ...argv];
