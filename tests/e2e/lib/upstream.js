// HTTP servers for forkfence to stand in front of.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { join } from 'node:path';
import { readJsonLines } from './audit.js';
import { FORKFENCE, ROOT } from './paths.js';
import { Process } from './process.js';
import { Scratch } from './scratch.js';

export const UPSTREAM_SERVER = [process.execPath, join(ROOT, 'tests/fixtures/upstream-server.js')];

/** Starts the fixture after the words of `prefix`. `seen()` gives what it has recorded. */
export async function startUpstream(t, flags = [], prefix = []) {
  const record = new Scratch().path('seen');
  const [program, ...args] = [...prefix, ...UPSTREAM_SERVER, '--record', record, ...flags];
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const outer = new Process(child.pid);
  const port = Number(await once(child.stdout, 'data'));
  const server = prefix.length ? outer.descendants()[0] : outer;
  t.after(() => server.kill());
  return { port, process: server, url: (path) => `http://127.0.0.1:${port}${path}`, seen: () => readJsonLines(record) };
}

/** Serves `handle(request, response, message)` in this process, and gives the URL. */
export async function mockUpstream(t, handle) {
  const server = http.createServer(async (request, response) => {
    let body = '';
    for await (const data of request) body += data;
    handle(request, response, body && JSON.parse(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

/** A port of loopback that this process has just let go of. */
export async function vacantPort() {
  const server = http.createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** The options of a Fence whose client reaches `url` through `forkfence run --upstream`. */
export function viaBridge(url, { policy, flags = [], ...options } = {}) {
  const scratch = new Scratch(options.uid);
  const own = ['--audit', scratch.path('audit.jsonl'), ...(policy ? ['--policy', scratch.policy(policy)] : [])];
  return { direct: true, scratch, server: [FORKFENCE, 'run', '--upstream', url, ...own, ...flags], ...options };
}
