// Typed results from a server on Python's official SDK, read as a client that prefers them does.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fixture } from './lib/attach.js';
import {
  Fence, SDK_PYTHON, Session, assertStopped, assertUntouched, callLimits, runToEnd, textOf, workload, workloadInBackground,
} from './lib/index.js';

const server = [SDK_PYTHON, fixture('typed-server.py')];
const OPEN_TOOLS = { run: { out: 'fine', rc: 0 }, run_text: { result: 'fine' } };
const CLOSED_TOOLS = { run_exact: /"out": "fine"/, run_counts: /"rc": 0/ };

/** What the model reads. */
const shown = (result) => JSON.stringify(result.structuredContent ?? result.content);

/** Once it has the list, the client checks every result against its tool's schema. */
async function open(t) {
  const session = await Session.open(t, { ...callLimits({ processes: 8 }), server });
  const { tools } = await session.client.listTools();
  assert.equal(tools.filter(({ outputSchema }) => outputSchema).length, 4);
  return session;
}

async function stopAfterReply(session, name) {
  const { scratch, audit } = session;
  const before = audit.events('limit').length;
  await session.call('run', { command: workloadInBackground('fork 30', scratch, { after: name, until: 'never' }) });
  scratch.write(name);
  await audit.event('limit', { call: audit.events('call.start').at(-1).call });
  assert.equal(audit.events('limit').length, before + 1);
}

test('a stop reaches the model, whatever the schema, and other results stay typed', async (t) => {
  const session = await open(t);
  for (const tool of [...Object.keys(OPEN_TOOLS), ...Object.keys(CLOSED_TOOLS)]) {
    const result = await session.call(tool, { command: workload('fork 30', session.scratch, { until: 'never' }) });
    assertStopped(result, '8 processes');
    assert.match(shown(result), /limit of 8 processes/);
  }
  const result = await session.call('run', { command: 'printf fine' });
  assertUntouched(result);
  assert.deepEqual(result.structuredContent, OPEN_TOOLS.run);
});

test('a later note joins a typed result whose schema has room, and makes no error', async (t) => {
  const session = await open(t);
  for (const [tool, expected] of Object.entries(OPEN_TOOLS)) {
    await stopAfterReply(session, tool);
    const result = await session.call(tool, { command: 'printf fine' });
    const { forkfence: notes, ...own } = result.structuredContent;
    assert.deepEqual([own, result.isError, notes], [expected, false, [result.content.at(-1).text]]);
    assert.match(notes[0], /limit of 8 processes.* an earlier call/);
  }
});

test('where the schema has no room the note comes as text, with the result and word of its success', async (t) => {
  const session = await open(t);
  for (const [tool, expected] of Object.entries(CLOSED_TOOLS)) {
    await stopAfterReply(session, tool);
    const result = await session.call(tool, { command: 'printf fine' });
    assert.match(shown(result), /limit of 8 processes.* this call itself succeeded/);
    assert.match(textOf(result), expected);
  }
});

for (const tools of [['run_exact', 'run'], ['run', 'run_counts']]) {
  test(`Python's client, which lists the tools only after a call, accepts notes in ${tools.join(' and ')}`, async () => {
    const { argv } = new Fence({ ...callLimits({ processes: 4, on_limit: 'refuse' }), server });
    const calls = tools.map((tool) => [tool, { command: workload('fork 10') }]);
    const { status, stdout, stderr } = await runToEnd([SDK_PYTHON, fixture('typed-client.py'), JSON.stringify(calls), ...argv]);
    assert.equal(status, 0, stderr);
    const told = stdout.trim().split('\n').map((line) => /refused .* limit of 4 processes/.test(shown(JSON.parse(line))));
    assert.deepEqual(told, [true, true]);
  });
}
