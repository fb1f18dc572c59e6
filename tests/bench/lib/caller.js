// Timed calls of `echo` over a Wire.
import assert from 'node:assert/strict';
import { INITIALIZE, textOf, toolCall } from '../../e2e/lib/index.js';
import { timed } from './sample.js';

/** Opens a session, and gives a function that makes one call, checks its text, and times it in microseconds. */
export async function openCaller(wire, args, expected) {
  let id = 0;
  await wire.ask(INITIALIZE);
  await wire.ask({ method: 'notifications/initialized' });
  return async () => {
    let reply;
    const ms = await timed(async () => (reply = await wire.ask(toolCall(++id, 'echo', args))));
    assert.equal(textOf(reply.result), expected);
    return ms * 1000;
  };
}
