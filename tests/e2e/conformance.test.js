// The protocol's own conformance suite and inspector, with its reference server behind the proxy.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { EVERYTHING_SERVER, HttpFence, ROOT, Scratch, assertDenied, runToEnd, textOf, vacantPort, waitFor } from './lib/index.js';

const SERVER = [process.execPath, '--import', join(ROOT, 'tests/fixtures/loopback.js'), EVERYTHING_SERVER[1], 'streamableHttp'];
const tool = (name, ...args) => [process.execPath, join(ROOT, 'node_modules/.bin', name), ...args];

async function startDirect(t) {
  const port = await vacantPort();
  const child = spawn(SERVER[0], SERVER.slice(1), { env: { ...process.env, PORT: port }, stdio: ['ignore', 'ignore', 'pipe'] });
  t.after(() => child.kill('SIGKILL'));
  let said = '';
  child.stderr.on('data', (data) => (said += data));
  await waitFor('the server to listen', () => said.includes('listening'), 30_000);
  return `http://127.0.0.1:${port}/mcp`;
}

/** Each check's status, by scenario. */
async function conform(url) {
  const { directory } = new Scratch();
  await runToEnd(tool('conformance', 'server', '--url', String(url), '--suite', 'all', '--output-dir', directory), { cwd: directory });
  return Object.fromEntries(readdirSync(directory).map((name) => {
    const checks = JSON.parse(readFileSync(join(directory, name, 'checks.json'))).filter(({ status }) => status !== 'INFO');
    return [name.replace(/^server-|-\d{4}-.*$/g, ''), Object.fromEntries(checks.map(({ id, status }) => [id, status]))];
  }));
}

test('the reference server behind the proxy', async (t) => {
  const direct = await startDirect(t);
  const proxy = await HttpFence.open(t, { server: [], flags: ['--upstream', direct], policy: { tools: { 'get-sum': { action: 'deny' } } } });

  await t.test('passes every check of the conformance suite that it passes directly, and the rest no worse', async () => {
    const [without, through] = await Promise.all([conform(direct), conform(proxy.url)]);
    const passed = (results) => Object.values(results).filter((checks) => !Object.values(checks).includes('FAILURE')).length;
    t.diagnostic(`of ${Object.keys(without).length} scenarios, ${passed(without)} pass directly and ${passed(through)} through the proxy`);
    assert.ok(passed(without) >= 11, 'the suite ran');
    for (const [scenario, checks] of Object.entries(without)) {
      for (const [id, status] of Object.entries(checks))
        assert.ok([status, 'SUCCESS'].includes(through[scenario]?.[id]), `${scenario}: ${id} was ${status}, and is ${through[scenario]?.[id]}`);
    }
    assert.ok(passed(through) >= passed(without));
  });

  await t.test("serves the inspector's CLI", async () => {
    const env = { ...process.env, HOME: proxy.scratch.directory, MCP_INSPECTOR_SECRET_STORE: 'memory' };
    const call = async (words) => {
      const argv = tool('mcp-inspector', '--cli', String(proxy.url), '--method', 'tools/call', '--tool-name', ...words.split(' '));
      const { stdout, stderr } = await runToEnd(argv, { env });
      assert.ok(stdout, stderr);
      return JSON.parse(stdout);
    };
    const [echoed, denied] = await Promise.all([call('echo --tool-arg message=hi'), call('get-sum --tool-arg a=1 b=2')]);
    assert.equal(textOf(echoed), 'Echo: hi');
    assertDenied(denied);
  });
});
