// Real clients and servers through `forkfence proxy`, with a stdio server for each session.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { CreateMessageRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import {
  COMMANDS_SERVER, Cloud, EVERYTHING_SERVER, HttpFence, MODERN_SERVER, Process, ROOT, Scratch, assertDenied, assertStopped,
  assertUntouched, callLimits, forkfence, modernRequest, reported, runToEnd, textOf, toolCall, waitFor, workload,
  workloadInBackground,
} from './lib/index.js';

const run = (client, command) => client.callTool({ name: 'run_command', arguments: { command } });

test('clients of both generations get a result, a denial, a stop and news', async (t) => {
  const policy = { tools: { forbidden: { action: 'deny' }, slow: { resources: { timeout: 0.3 } } } };
  const proxy = await HttpFence.open(t, { policy, server: MODERN_SERVER });
  for (const era of ['legacy', 'modern']) {
    const client = await proxy.connect(era);
    const result = await client.callTool({ name: 'era' });
    assertUntouched(result);
    assert.equal(textOf(result), era);
    assertDenied(await client.callTool({ name: 'forbidden' }));
    assertStopped(await client.callTool({ name: 'slow' }), 'timeout');

    const news = [];
    client.fallbackNotificationHandler = async ({ method }) => news.push(method);
    if (era === 'modern') await client.listen({ toolsListChanged: true });
    await client.callTool({ name: 'grow' });
    await waitFor(`news for the ${era} client`, () => news.includes('notifications/tools/list_changed'));
  }
  assert.equal(await proxy.close(), 0);
  assert.equal(proxy.audit.events('session.end').length, 2);
});

test('a fork storm is stopped, and its session and its neighbour go on', async (t) => {
  const proxy = await HttpFence.open(t, { server: COMMANDS_SERVER, ...callLimits({ processes: 11 }) });
  // This server is a legacy one, so the modern client falls back.
  const [first, second] = await Promise.all([proxy.connect('legacy'), proxy.connect('modern')]);
  const [storm, calm] = await Promise.all([run(first, workload('fork 1000')), run(second, workload('fork 10'))]);
  assertStopped(storm, '11 processes');
  assertUntouched(calm);
  assert.equal(reported(calm, 'ran'), 10);
  assertUntouched(await run(first, 'true'));
});

test('DELETE ends the processes of one session, and no others', async (t) => {
  const proxy = await HttpFence.open(t, { server: COMMANDS_SERVER });
  const clients = await Promise.all([proxy.connect('legacy'), proxy.connect('legacy')]);
  const [ended, kept] = await Promise.all(clients.map(async (client, i) => {
    await run(client, workloadInBackground('idle', proxy.scratch, { ready: `pid${i}`, until: 'never' }));
    return Process.announced(proxy.scratch, `pid${i}`);
  }));
  const headers = { 'Mcp-Session-Id': clients[0].transport.sessionId };
  await clients[0].transport.terminateSession();
  assert.deepEqual([ended.alive, kept.alive], [false, true]);
  assert.equal((await proxy.ask({ headers, body: { id: 1, method: 'ping' } })).status, 404);
  assertUntouched(await run(clients[1], 'true'));

  proxy.gate.kill('SIGKILL');
  await kept.gone();
});

test('progress, sampling and a large message pass between the SDK and server-everything', async (t) => {
  const proxy = await HttpFence.open(t, { server: EVERYTHING_SERVER });
  const client = await proxy.connect('legacy', { capabilities: { sampling: {} } });
  const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
  client.setRequestHandler(CreateMessageRequestSchema, () => ({
    model: 'none', role: 'assistant', content: { type: 'text', text: 'a sampled word' },
  }));

  const message = `"\\\r\n\u0000😀${'a'.repeat(3_000_000)}`;
  assert.equal(textOf(await call('echo', { message })), `Echo: ${message}`);
  const steps = [];
  await call('trigger-long-running-operation', { duration: 0.3, steps: 3 }, { onprogress: ({ progress }) => steps.push(progress) });
  assert.deepEqual(steps.slice(0, 2), [1, 2]);
  assert.match(textOf(await call('trigger-sampling-request', { prompt: 'hello' })), /a sampled word/);
});

test("the inspector's CLI calls a tool through the proxy", async (t) => {
  const proxy = await HttpFence.open(t, { server: EVERYTHING_SERVER });
  const { stdout, stderr } = await runToEnd(
    [process.execPath, join(ROOT, 'node_modules/.bin/mcp-inspector'), '--cli', proxy.url.href,
      ...'--method tools/call --tool-name echo --tool-arg message=hi'.split(' ')],
    { env: { ...process.env, HOME: proxy.scratch.directory, MCP_INSPECTOR_SECRET_STORE: 'memory' } });
  assert.ok(stdout, stderr);
  assert.equal(textOf(JSON.parse(stdout)), 'Echo: hi');
});

test('a held call shows progress and goes once approved, and a modern client that leaves withdraws its own', async (t) => {
  const state = new Scratch().path('state');
  const proxy = await HttpFence.open(t, { policy: { tools: { risky: { action: 'require_approval' } } }, flags: ['--state', state] });
  const held = async () => JSON.parse((await forkfence(['approvals', '--json', '--state', state])).stdout).approvals;
  const start = (who) => proxy.start(modernRequest(toolCall(7, 'risky', { who }, { _meta: { progressToken: who } }))).answer;
  const [left, stayed] = await Promise.all(['left', 'stayed'].map(start));
  await waitFor('two held calls', async () => (await held()).length === 2);
  left.drop();
  await waitFor('one held call', async () => (await held()).length === 1);
  assert.equal((await forkfence(['approve', (await held())[0].id, '--state', state])).status, 0);
  const { messages, reply } = await stayed.ended;
  assert.deepEqual([messages[0].params.progressToken, reply.id], ['stayed', 7]);
  assert.deepEqual(proxy.receivedCalls().map((call) => call.arguments.who), ['stayed']);
});

test("a session's sandboxes are destroyed on DELETE, on SIGTERM, and when the proxy is killed", async (t) => {
  const vm = {
    create: { tool: 'cloud_sandbox_create', id: 'result.id' },
    destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' },
    on_session_end: 'destroy',
  };
  await Promise.all(['SIGTERM', 'SIGKILL'].map(async (signal) => {
    const cloud = await Cloud.open(t);
    const proxy = await HttpFence.open(t, { server: cloud.server, policy: { sandboxes: { vm } } });
    const clients = await Promise.all([proxy.connect('legacy'), proxy.connect('legacy')]);
    for (const client of clients) assertUntouched(await client.callTool({ name: vm.create.tool }));
    await clients[0].transport.terminateSession();
    assert.deepEqual([...cloud.live], ['vm-2']);
    proxy.gate.kill(signal);
    await cloud.empty();
  }));
});
