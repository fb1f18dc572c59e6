// The call that benchmarks make: `echo` of server-everything, which starts no process.
import assert from 'node:assert/strict';
import { EVERYTHING_SERVER, Session, textOf } from '../../e2e/lib/index.js';
import { timed } from './sample.js';

/** A session in which every `echo` is counted against a rate limit, given a budget and audited. */
export function openCounted(t) {
  const policy = { default: 'deny', tools: { echo: { rate_limit: '1000000/hour' } } };
  return Session.open(t, { server: EVERYTHING_SERVER, policy });
}

/** Makes one call, checks its result, and gives its round trip in microseconds. */
export async function echo(session) {
  let result;
  const ms = await timed(async () => (result = await session.call('echo', { message: 'hello' })));
  assert.equal(textOf(result), 'Echo: hello');
  return ms * 1000;
}
