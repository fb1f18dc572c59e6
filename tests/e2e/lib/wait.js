import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

/** Polls until `condition` gives something truthy, and returns that. */
export async function waitFor(what, condition, timeout = 10_000) {
  const deadline = performance.now() + timeout;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`waited ${timeout} ms for ${what}`);
    await sleep(5);
  }
}

/** Waits for `read` to give `expected`, and fails with the difference. */
export async function assertBecomes(read, expected, timeout = 30_000) {
  await waitFor('a value', () => isDeepStrictEqual(read(), expected), timeout).catch(() => assert.deepEqual(read(), expected));
}

const DAY = 86_400_000;

/** For a test that a new calendar day would upset. */
export const clearOfMidnight = () => waitFor('a new UTC day', () => DAY - (Date.now() % DAY) > 30_000, 40_000);
