// concurrent_calls, and the queue behind it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Daemon, RawSession, Session, assertUntouched, textOf, waitFor } from './lib/index.js';

const one = { concurrent_calls: 1 };
const blocked = (session, tool, file, options) =>
  session.call(tool, { file, steps: [{ until: session.scratch.path(file) }] }, options);

/** What has reached the server, once everything before a ping has. */
async function arrived(session) {
  await session.client.ping();
  return session.receivedCalls().map((params) => params.arguments.file);
}

test("a tool's surplus calls go in order, other tools pass, and a cancelled waiter leaves", async (t) => {
  const session = await Session.open(t, { policy: { tools: { slow: { resources: one, rate_limit: '3/hour' } } } });
  const abort = new AbortController();
  const first = blocked(session, 'slow', 'a');
  const cancelled = assert.rejects(blocked(session, 'slow', 'never', { signal: abort.signal }));
  const rest = [blocked(session, 'slow', 'b'), blocked(session, 'slow', 'c')];

  assertUntouched(await session.call('other', { file: 'other' }));
  abort.abort();
  await cancelled;
  assert.deepEqual(await arrived(session), ['a', 'other']);
  session.scratch.write('a');
  await first;
  await waitFor('the next call', () => session.receivedCalls().length > 2);
  assert.deepEqual(await arrived(session), ['a', 'other', 'b']);
  for (const file of ['b', 'c']) session.scratch.write(file);
  (await Promise.all(rest)).forEach(assertUntouched);
});

test("a session's queue is bounded in calls, and drains", async (t) => {
  const session = await Session.open(t, { policy: { resources: { session: one } }, flags: ['--no-probe'] });
  const calls = Array.from({ length: 257 }, (_, i) => blocked(session, `tool${i}`, 'go'));

  assert.match(textOf(await session.call('surplus')), /^forkfence: refused surplus: .*the queue is full/);
  assert.equal((await arrived(session)).length, 1);
  await session.audit.event('call.start', { tool: 'surplus', decision: 'deny', rule: 'queue' });
  session.scratch.write('go');
  (await Promise.all(calls)).forEach(assertUntouched);
  assert.deepEqual(session.receivedCalls().map(({ name }) => name), calls.map((_, i) => `tool${i}`));
  assert.doesNotMatch(session.stderr, /not enforced/);
});

test('the queue is bounded in bytes, and what still waits at the end is answered', async (t) => {
  const session = RawSession.open(t, { flags: ['--no-probe', '--limit', 'concurrent_calls=1'] });
  const send = (id, params) => session.send({ id, method: 'tools/call', params: { name: 'work', ...params } });
  const _meta = { padding: 'x'.repeat(33 * 2 ** 20) };
  send('hangs', { arguments: { steps: [{ hang: true }] } });
  send('fits', { _meta });
  send('surplus', { _meta });

  assert.match(textOf((await session.reply('surplus')).result), /the queue is full/);
  await session.close();
  assert.match(textOf((await session.reply('fits')).result), /the session ended while the call waited/);
  const starts = session.audit.events('call.start').map(({ request_id, decision, rule }) => [request_id, decision, rule]);
  assert.deepEqual(starts, [['hangs', 'allow', null], ['surplus', 'deny', 'queue'], ['fits', 'deny', 'session_end']]);
});

test('queued calls still go after the input has ended', async (t) => {
  const session = RawSession.open(t, { flags: ['--no-probe', '--limit', 'concurrent_calls=1'] });
  await session.initialize();
  const results = [session.call('work'), session.call('work'), session.call('work')];
  await session.close();
  (await Promise.all(results)).forEach(assertUntouched);
});

test("the ceiling's value binds under --observe, through a restart, until a reload lifts it", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { session: { concurrent_calls: 2 } } } });
  const session = await daemon.session({ policy: { resources: { session: one } }, flags: ['--observe'] });
  const calls = ['a', 'b', 'c'].map((file) => blocked(session, 'work', file));

  assert.deepEqual(await arrived(session), ['a', 'b']);
  await daemon.restart();
  await waitFor('the gate to be back', () => session.stderr.includes('the daemon is back'));
  assert.deepEqual(await arrived(session), ['a', 'b']);
  await daemon.reload({});
  await waitFor('the third call', () => session.receivedCalls().length === 3);
  for (const file of ['a', 'b', 'c']) session.scratch.write(file);
  (await Promise.all(calls)).forEach(assertUntouched);
});
