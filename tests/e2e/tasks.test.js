// Calls that the server answers with a task, through the official clients and servers of both generations.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { CallToolResultSchema, CreateTaskResultSchema } from '@modelcontextprotocol/sdk/types.js';
import {
  Fence, Process, ROOT, RawSession, Session, assertDenied, assertStopped, assertUntouched, taskServer, textOf,
  waitFor, workloadArgv,
} from './lib/index.js';

const policy = {
  tools: {
    few: { resources: { processes: 3 } },
    brief: { resources: { timeout: 0.3 } },
    tidy: { resources: { on_return: 'kill' } },
    single: { resources: { concurrent_calls: 1 } },
    forbidden: { action: 'deny' },
    ask: { rate_limit: { max: 3, window: 600 } },
  },
};

async function legacy(t) {
  const session = await Session.open(t, { policy, server: taskServer('legacy') });
  const { tasks } = session.client.experimental;
  return Object.assign(session, {
    async start(name, args) {
      const request = { method: 'tools/call', params: { name, arguments: args, task: {} } };
      return (await session.client.request(request, CreateTaskResultSchema)).task.taskId;
    },
    async finish(id) {
      while ((await tasks.getTask(id)).status !== 'completed');
      return tasks.getTaskResult(id, CallToolResultSchema);
    },
    cancel: (id) => tasks.cancelTask(id),
  });
}

async function modern(t) {
  const fence = new Fence({ policy, server: taskServer('modern') });
  const [command, ...rest] = fence.argv;
  const tasks = new TasksClientExtension();
  const options = { versionNegotiation: { mode: 'auto' }, capabilities: { roots: {} }, extensions: [tasks] };
  const client = new Client({ name: 'forkfence-tests', version: '1' }, options);
  client.setRequestHandler('roots/list', () => ({ roots: [] }));
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ command, args: rest, cwd: ROOT, env: process.env }));
  return Object.assign(fence, {
    client,
    start: async (name, args) => (await tasks.callTool({ name, arguments: args })).task.taskId,
    finish: async (id) => (await tasks.waitFor(id)).result,
    cancel: (id) => tasks.cancel(id),
  });
}

async function outcomeOf({ audit }, tool) {
  const { call } = await audit.event('call.start', { tool });
  return (await audit.event('call.end', { call })).outcome;
}

const sleeper = (session, file) => ['sh', '-c', `echo $$ >${session.scratch.path(file)}; exec sleep 20`];
const processOf = async (session, file) => new Process(await waitFor(file, () => Number(session.scratch.read(file))));

for (const open of [legacy, modern]) {
  test(`a ${open.name} task`, { timeout: 60_000 }, async (t) => {
    const session = await open(t);

    await t.test('is held to its limits after the reply, and its result says why it was stopped', async () => {
      const after = session.scratch.path('go');
      const id = await session.start('few', { after, argv: workloadArgv('fork 20', session.scratch) });
      writeFileSync(after, '');
      const result = await session.finish(id);
      assertStopped(result, 'processes');
      assert.match(textOf(result), /^from the server/);
    });

    await t.test('keeps its processes until its end, where on_return applies', async () => {
      const after = session.scratch.path('later');
      const id = await session.start('tidy', { after, argv: ['sh', '-c', `sleep 20 & echo $! >${after}.pid`] });
      writeFileSync(after, '');
      const left = await processOf(session, 'later.pid');
      assert.ok(!(await session.finish(id)).isError);
      await left.gone();
      assert.equal(await outcomeOf(session, 'tidy'), 'ok');
    });

    await t.test('ends at its timeout, though the server never says so', async () => {
      assertStopped(await session.finish(await session.start('brief', { hang: true })), 'timeout');
    });

    await t.test('loses its processes when it is cancelled', async () => {
      const id = await session.start('cancelled', { argv: sleeper(session, 'cancelled') });
      const running = await processOf(session, 'cancelled');
      await session.cancel(id);
      await running.gone();
      assert.equal(await outcomeOf(session, 'cancelled'), 'cancelled');
    });

    await t.test('keeps its place among the concurrent calls until its ttl has passed', async () => {
      const began = performance.now();
      await session.start('single', { hang: true, ttl: 500 });
      const id = await session.start('single', {});
      assert.ok(performance.now() - began >= 450);
      await session.finish(id);
    });

    await t.test('that is not stopped is not touched', async () => {
      assertUntouched(await session.finish(await session.start('plain', {})));
    });
  });
}

describe('a legacy client', () => {
  test('hears of a stop while it streams or waits for the result, and of a denial', async (t) => {
    const session = await legacy(t);
    const { tasks } = session.client.experimental;
    const taskId = await session.start('brief', { hang: true });
    const waiting = tasks.getTaskResult(taskId, CallToolResultSchema);
    const call = { name: 'brief', arguments: { argv: ['sleep', '20'] } };
    let last;
    for await (last of tasks.callToolStream(call, CallToolResultSchema, { task: {} }));
    assertStopped(last.result, 'timeout');
    assertStopped(await waiting, 'timeout');
    assert.deepEqual((await waiting)._meta, { 'io.modelcontextprotocol/related-task': { taskId } });
    await assert.rejects(session.start('forbidden', {}), /forkfence: policy violation/);
  });

  test('needs only a notification to end a task, and may have 256 open', async (t) => {
    const session = RawSession.open(t, { server: taskServer('legacy') });
    const start = (name, args) => session.request('tools/call', { name, arguments: args, task: {} });
    await session.initialize();
    await start('notified', { argv: ['true'] });
    assert.equal(await outcomeOf(session, 'notified'), 'ok');

    const open = await Promise.all(Array.from({ length: 256 }, () => start('open', { hang: true })));
    assert.ok(open.every(({ result }) => result.task));
    assert.match((await start('surplus', { hang: true })).error.message, /too many tasks are open/);
    await session.request('tasks/cancel', { taskId: open[0].result.task.taskId });
    assert.ok((await start('next', { hang: true })).result.task);
  });
});

test('input_required ends a call, and the retry is judged again', async (t) => {
  const session = await modern(t);
  assert.equal(textOf(await session.client.callTool({ name: 'ask' })), 'answered');
  await waitFor('two calls', () => session.audit.events('call.end', { outcome: 'ok' }).length === 2);
  assertDenied(await session.client.callTool({ name: 'ask' }));
});
