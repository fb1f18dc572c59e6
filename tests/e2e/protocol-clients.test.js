// Real clients and servers of both generations of the protocol.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import {
  EVERYTHING_SERVER, Fence, MODERN_SERVER, ROOT, Session, assertDenied, assertStopped, assertUntouched, runToEnd, textOf,
} from './lib/index.js';

const policy = { tools: { forbidden: { action: 'deny' }, slow: { resources: { timeout: 0.5 } } } };

for (const [era, mode] of [['modern', 'auto'], ['legacy', 'legacy']]) {
  test(`a ${era} client accepts a result, a denial and a stop`, async (t) => {
    const [command, ...args] = new Fence({ policy, server: MODERN_SERVER }).argv;
    const client = new Client({ name: 'forkfence-tests', version: '1' }, { versionNegotiation: { mode } });
    t.after(() => client.close());
    await client.connect(new StdioClientTransport({ command, args, cwd: ROOT, env: process.env }));

    const result = await client.callTool({ name: 'era' });
    assertUntouched(result);
    assert.equal(textOf(result), era);
    assertDenied(await client.callTool({ name: 'forbidden' }));
    assertStopped(await client.callTool({ name: 'slow' }), 'timeout');
  });
}

async function tour(session) {
  const { client } = session;
  const resources = await client.listResources();
  const progress = [];
  const onprogress = (step) => progress.push(step);
  return {
    version: client.getServerVersion(),
    capabilities: client.getServerCapabilities(),
    instructions: client.getInstructions(),
    ping: await client.ping(),
    prompts: await client.listPrompts(),
    prompt: await client.getPrompt({ name: 'args-prompt', arguments: { city: 'Zürich' } }),
    resources,
    resource: await client.readResource({ uri: resources.resources[0].uri }),
    templates: await client.listResourceTemplates(),
    echo: await session.call('echo', { message: `"\\\n\u0000😀${'a'.repeat(1_000_000)}` }),
    sum: await session.call('get-sum', { a: 0.1, b: 2 ** 53 }),
    image: await session.call('get-tiny-image'),
    structured: await session.call('get-structured-content', { location: 'Chicago' }),
    invalid: await session.call('get-sum', { a: 'one' }),
    unknown: await session.call('no-such-tool'),
    long: await session.call('trigger-long-running-operation', { duration: 0.3, steps: 3 }, { onprogress }),
    // The client drops a notification that it reads together with the reply.
    progress: progress[0],
    tools: await client.listTools(),
  };
}

test('server-everything behaves the same through the gate as directly', async (t) => {
  const direct = await tour(await Session.open(t, { server: EVERYTHING_SERVER, direct: true }));
  const gated = await tour(await Session.open(t, { server: EVERYTHING_SERVER }));
  assertUntouched(direct.echo);
  assert.ok(direct.progress);
  assert.deepEqual(gated, direct);
});

test("the inspector's CLI lists and calls tools through the gate", async () => {
  const fence = new Fence({ server: EVERYTHING_SERVER, policy: { tools: { 'get-sum': { action: 'deny' } } } });
  const [command, ...args] = fence.argv;
  const config = fence.scratch.write('mcp.json', JSON.stringify({ mcpServers: { fenced: { command, args } } }));
  const inspector = [process.execPath, join(ROOT, 'node_modules/.bin/mcp-inspector'), '--cli', '--config', config];
  const inspect = async (words) => {
    const env = { ...process.env, HOME: fence.scratch.directory, MCP_INSPECTOR_SECRET_STORE: 'memory' };
    const { stdout, stderr } = await runToEnd([...inspector, '--server', 'fenced', ...words.split(' ')], { env });
    assert.ok(stdout, stderr);
    return JSON.parse(stdout);
  };

  assert.ok((await inspect('--method tools/list')).tools.some(({ name }) => name === 'echo'));
  assert.equal(textOf(await inspect('--method tools/call --tool-name echo --tool-arg message=hi')), 'Echo: hi');
  assertDenied(await inspect('--method tools/call --tool-name get-sum --tool-arg a=1 b=2'));
});
