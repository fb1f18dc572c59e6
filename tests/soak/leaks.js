// Where a leak would show outside the probe.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';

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
