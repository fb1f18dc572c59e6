// Servers that run with no gate, and `forkfence attach` on them.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { FORKFENCE, Process, Scratch, waitFor, workloadArgv } from './index.js';

export const fixture = (name) => fileURLToPath(new URL(`../../fixtures/${name}`, import.meta.url));
export const MIB = 'x'.repeat(2 ** 20);

export async function connect(t, transport) {
  const client = new Client({ name: 'forkfence-tests', version: '1' });
  t.after(() => client.close());
  await client.connect(transport);
  return client;
}

export async function stdioServer(t) {
  const scratch = new Scratch();
  const transport = new StdioClientTransport({ command: process.execPath, args: [fixture('server.js')] });
  const client = await connect(t, transport);
  const server = new Process(transport.pid);
  const call = (name, steps, more) => client.callTool({ name, arguments: { steps, ...more } });
  async function start(name, mode) {
    await call('start', [{ start: workloadArgv(mode, scratch, { ready: name, until: 'never' }) }]);
    const started = await Process.announced(scratch, name);
    t.after(() => started.kill());
    return started;
  }
  return { scratch, server, call, start };
}

export async function attach(t, pid, flags = []) {
  const child = spawn(FORKFENCE, ['attach', '--json', ...flags, String(pid)]);
  const closed = once(child, 'close');
  const tap = { process: new Process(child.pid), stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (data) => (tap[name] += data));
  tap.events = (kind) => tap.stdout.split('\n').slice(0, -1).map(JSON.parse).filter(({ event }) => event === kind);
  tap.event = (kind, fits = () => true) =>
    waitFor(kind, () => tap.events(kind).find(fits)).catch(() => assert.fail(`no such ${kind}: ${tap.stderr}${tap.stdout}`));
  tap.leave = (signal = 'SIGINT') => (child.kill(signal), closed);
  t.after(() => tap.leave('SIGKILL'));
  await waitFor('the attachment', () => tap.stderr.includes('attached to') || child.exitCode !== null, 30_000);
  assert.match(tap.stderr, /attached to .* cannot block a call itself, or read TLS/);
  return tap;
}

export const execOf = (tap, word) => tap.event('process.exec', ({ argv }) => argv.join(' ').includes(word));
