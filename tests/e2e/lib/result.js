// Reading a tool result.
import assert from 'node:assert/strict';

export const textOf = (result) => result.content.map(({ text }) => text).join('\n');

/** The text blocks that forkfence added. */
export const notesOf = (result) =>
  result.content.map(({ text }) => text).filter((text) => text?.startsWith('forkfence:'));

/** The last number that a workload reported under `key`, in a result or a text. */
export function reported(source, key) {
  const text = typeof source === 'string' ? source : textOf(source);
  const last = [...text.matchAll(new RegExp(`^${key}=(\\d+)$`, 'gm'))].at(-1);
  return last && Number(last[1]);
}

export function assertUntouched(result) {
  assert.deepEqual(notesOf(result), []);
  assert.ok(!result.isError, `expected success, got: ${textOf(result).slice(-500)}`);
}

export function assertStopped(result, limit) {
  const named = notesOf(result).some((note) => note.includes('stopped') && note.includes(limit));
  assert.ok(named, `expected a stop at ${limit}, got: ${textOf(result).slice(-500)}`);
  assert.equal(result.isError, true);
}

export function assertDenied(result, reason = /./) {
  assert.equal(result.isError, true);
  assert.match(textOf(result), /^forkfence: policy violation: /);
  assert.match(textOf(result), reason);
}
