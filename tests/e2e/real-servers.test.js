// Published servers under parallel calls. Whatever they would fetch goes to a mock on loopback.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { test } from 'node:test';
import {
  COMMANDS_SERVER, Process, ROOT, Scratch, Session, assertUntouched, callLimits, notesOf, textOf, waitFor, workload,
} from './lib/index.js';

const published = (path, ...args) => [process.execPath, `${ROOT}/node_modules/${path}`, ...args];

async function mock(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function desktopCommander(t, scratch) {
  const chrome = '.claude-server-commander/puppeteer-cache/chrome/linux-0/chrome-linux64';
  mkdirSync(scratch.path(chrome), { recursive: true });
  scratch.write(`${chrome}/chrome`); // or it downloads one
  const flags = await mock(t, (_, response) => response.end('{"flags":{}}'));
  return {
    server: published('@wonderwhy-er/desktop-commander/dist/index.js', '--no-onboarding'),
    env: { HOME: scratch.directory, DESKTOP_COMMANDER_DISABLE_TELEMETRY: '1', DC_FLAG_URL: flags },
  };
}

const SHELL_SERVERS = {
  'mcp-server-commands': { tool: 'run_command', options: () => ({ server: COMMANDS_SERVER }) },
  'bash-command-mcp': {
    tool: 'run',
    options: () => ({ server: published('bash-command-mcp/dist/index.js'), env: { OTEL_ENABLED: 'false' } }),
  },
  'desktop-commander': { tool: 'start_process', args: { timeout_ms: 20_000 }, options: desktopCommander },
};

for (const [name, { tool, args, options }] of Object.entries(SHELL_SERVERS)) {
  test(`${name}: of 8 parallel calls each has its own process, and only the runaway is stopped`, async (t) => {
    const scratch = new Scratch();
    const session = await Session.open(t, { scratch, ...callLimits({ processes: 20 }), ...(await options(t, scratch)) });
    const { audit } = session;
    const run = (mode, files) => session.call(tool, { command: workload(mode, scratch, files), ...args });
    const names = [...'abcdefg'].map((letter) => `job-${letter}`);
    const calls = names.map((ready) => run('fork 3', { ready, until: 'done' }));
    const runaway = run('fork 60', { after: 'go', until: 'never' });
    const processes = await Promise.all(names.map((ready) => Process.announced(scratch, ready)));

    scratch.write('go');
    const limit = await audit.event('limit');
    assert.ok(processes.every(({ alive }) => alive));
    assert.match(notesOf(await runaway).join(), /20 processes/);
    scratch.write('done');
    (await Promise.all(calls)).forEach(assertUntouched);

    const exits = await Promise.all(processes.map(({ pid }) => audit.event('process.exit', { pid })));
    const started = audit.events('call.start').sort((a, b) => a.request_id - b.request_id);
    assert.deepEqual([...exits, limit].map(({ call }) => call), started.map(({ call }) => call));
  });
}

test("Playwright: the browser is a helper, survives the cancelled call that started it, and ends with the session", async (t) => {
  let stalled = false;
  const site = await mock(t, ({ url }, response) => {
    if (url.endsWith('/stall')) stalled = true;
    else response.writeHead(200, { 'content-type': 'text/html' }).end('<title>still here</title>');
  });
  const scratch = new Scratch();
  const flags = ['--headless', '--isolated', '--no-sandbox', '--executable-path', '/usr/bin/chromium'];
  const session = await Session.open(t, {
    scratch,
    policy: `${ROOT}/policies/playwright.json`,
    server: published('@playwright/mcp/cli.js', ...flags, '--proxy-server', site, '--output-dir', scratch.directory),
    env: { HOME: scratch.directory },
  });
  const { audit } = session;
  const cancel = new AbortController();
  const first = session.call('browser_navigate', { url: `${site}/stall` }, { signal: cancel.signal, timeout: 90_000 });
  await waitFor('the browser to ask for the page', () => stalled, 60_000);
  const launch = audit.events('process.exec').find(({ argv }) => argv.some((word) => word.includes('--remote-debugging')));
  const browser = new Process(launch.pid);
  assert.deepEqual([launch.evidence, launch.call], ['server', null]);

  cancel.abort();
  await assert.rejects(first);
  await audit.event('call.end', { outcome: 'cancelled' });
  assert.match(textOf(await session.call('browser_tabs', { action: 'new', url: site })), /still here/);
  assert.ok(browser.alive);
  assert.deepEqual(audit.events('limit'), []);

  await session.close();
  await browser.gone();
});
