import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  PUBLISHED_POLICIES, READY_POLICIES, Session, assertDenied, assertUntouched, textOf, waitFor,
} from './lib/index.js';

const RETRY = /try again in (\d+(?:\.\d+)?) ?(?:s\b|second)/i;

// Counters belong to a server's name, so a fresh name starts them at zero.
const open = (t, policy) => Session.open(t, { policy, flags: ['--name', randomUUID()] });
const callMany = (session, tool, count) => Promise.all(Array.from({ length: count }, () => session.call(tool)));

const policyLayer = (tool, rules) => ({ default: 'deny', tools: { [tool]: rules } });
const tenAMinute = (tool) =>
  policyLayer(tool, { limits: [{ counter: `${tool}_rate`, window: 'minute', max: 10, scope: 'grant' }] });

/** The ready policies that list this tool. */
function readyPolicies(tool) {
  const found = READY_POLICIES.filter((path) => JSON.parse(readFileSync(path)).tools?.[tool]);
  assert.notDeepEqual(found, [], `no ready policy lists ${tool}`);
  return found;
}

/** A policy of PolicyLayer's shape, and its published one where a copy lies beside the checkout. */
function sources(tool, policy) {
  const published = join(PUBLISHED_POLICIES, `${tool}.json`);
  return [['a PolicyLayer-style', policy], ...(existsSync(published) ? [["PolicyLayer's", published]] : [])];
}

async function assertTenOf25(session, tool) {
  const results = await callMany(session, tool, 25);
  results.slice(0, 10).forEach(assertUntouched);
  for (const result of results.slice(10)) {
    assertDenied(result, /\b10\b/);
    const seconds = Number(textOf(result).match(RETRY)?.[1]);
    assert.ok(seconds > 30 && seconds <= 60, `no sensible time to try again in: ${textOf(result)}`);
  }
  assertDenied(await session.call('unlisted'), /unlisted/);
  assert.deepEqual(session.receivedCalls().map(({ name }) => name), Array(10).fill(tool));
}

for (const tool of ['create_sandbox', 'cloud_sandbox_create']) {
  for (const [source, policy] of sources(tool, tenAMinute(tool))) {
    test(`${source} policy lets exactly 10 of 25 ${tool} calls reach the server`, async (t) => {
      await assertTenOf25(await open(t, policy), tool);
    });
  }

  test(`the ready policy for ${tool} cuts off a flood of calls`, async (t) => {
    for (const policy of readyPolicies(tool)) {
      const session = await open(t, policy);
      const denied = (await callMany(session, tool, 25)).filter(({ isError }) => isError);
      assert.ok(denied.length > 0 && denied.length < 25);
      denied.forEach((result) => assertDenied(result, /try again/i));
      assert.equal(session.receivedCalls().length, 25 - denied.length);
    }
  });
}

const STREAM = 'sandboxes_agents_runs_events_stream';
for (const [source, policy] of sources(STREAM, policyLayer(STREAM, {}))) {
  test(`${source} policy allows ${STREAM} and nothing else`, async (t) => {
    const session = await open(t, policy);
    (await callMany(session, STREAM, 25)).forEach(assertUntouched);
    assertDenied(await session.call('create_sandbox'), /create_sandbox/);
    assert.equal(session.receivedCalls().length, 25);
  });
}

test('the ready policy for a shell server runs an ordinary command', async (t) => {
  for (const policy of readyPolicies('run_command')) {
    const session = await Session.shell(t, { policy });
    assert.equal(textOf(await session.run('echo one two | wc -w')), '2\n');
  }
});

test('a denied tool gives its reason, and other tools still work', async (t) => {
  const session = await open(t, { tools: { wipe: { action: 'deny', reason: 'Not "here", ever.' } } });
  assertDenied(await session.call('wipe'), /Not "here", ever\./);
  assertUntouched(await session.call('work'));
  assert.deepEqual(session.receivedCalls().map(({ name }) => name), ['work']);
});

test('a rate limit admits calls again once its window has passed, however often it was retried', async (t) => {
  const session = await open(t, { tools: { work: { rate_limit: { max: 2, window: 1 } } } });
  const started = performance.now();
  assert.deepEqual((await callMany(session, 'work', 3)).map(({ isError }) => !isError), [true, true, false]);
  await waitFor('a call to be admitted', async () => !(await session.call('work')).isError);
  assert.ok(performance.now() - started >= 1000);
  assert.equal(session.receivedCalls().length, 3);
});

test('tools that name the same counter share it', async (t) => {
  const limits = [{ counter: 'creations', window: 'hour', max: 3, scope: 'session' }];
  const session = await open(t, { tools: { one: { limits }, two: { limits } } });
  await callMany(session, 'one', 2);
  assertUntouched(await session.call('two'));
  assertDenied(await session.call('two'));
  assertDenied(await session.call('one'));
});
