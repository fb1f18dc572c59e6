// What must be as it was once every session has ended.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { census, waitFor } from '../e2e/lib/index.js';

const PATIENCE = 30_000;

/** The kernel refunds a process a moment after it is reaped, so this waits before it judges. */
export async function assertBecomes(what, read, expected) {
  await waitFor(what, () => isDeepStrictEqual(read(), expected), PATIENCE).catch(() => {});
  assert.deepEqual(read(), expected);
}

export function assertProbeEmpty(daemon) {
  const read = () => {
    const { processes, estates, zombies, memos, deeds, budgets } = census(daemon);
    // CPU time is a total, and is never given back.
    return { processes, estates, zombies, memos, deeds, budgets: budgets.map((budget) => ({ ...budget, cpu: 0 })) };
  };
  const host = { kind: 'host', processes: 0, threads: 0, memory: 0, cpu: 0, unreaped: 0 };
  return assertBecomes('empty maps', read, { processes: 0, estates: 0, zombies: 0, memos: 0, deeds: 0, budgets: [host] });
}

/** What a process has open, without the numbers that tell one socket or pipe from another. */
export const openFiles = (process) => process.descriptors().map(({ target }) => target.replace(/:\[\d+\]$/, '')).sort();

/** The command lines of the processes that have this in their environment. */
export function processesMarked(mark) {
  return readdirSync('/proc').filter((name) => /^\d+$/.test(name)).flatMap((pid) => {
    try {
      return readFileSync(`/proc/${pid}/environ`, 'utf8').includes(mark) ? readFileSync(`/proc/${pid}/cmdline`, 'utf8') : [];
    } catch {
      return [];
    }
  });
}

export function assertNoSanitizerReport(stderr) {
  assert.ok(!/Sanitizer|runtime error:/.test(stderr), stderr);
}
