// A stdio server behind `forkfence proxy`, and behind two other programs that serve one over HTTP.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent } from 'node:http';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import {
  EVERYTHING_SERVER, HttpFence, MODERN_SERVER, Process, ROOT, modernRequest, shellQuote, toolCall, waitFor,
} from '../e2e/lib/index.js';
import { openCaller } from './lib/caller.js';
import { interleave, median } from './lib/sample.js';
import { resident } from './lib/usage.js';
import { Wire } from './lib/wire.js';

const PLAN = { rounds: 40, warmUp: 40, batch: 50 };
const STREAMS = 1000;

// supergateway has no option for its address, and would take every interface.
const ON_LOOPBACK = join(ROOT, 'tests/fixtures/loopback.js');

const PEERS = {
  supergateway: (port) => ['--import', ON_LOOPBACK, join(ROOT, 'node_modules/supergateway/dist/index.js'), '--port', port,
    '--outputTransport', 'streamableHttp', '--stateful', '--logLevel', 'none', '--stdio', `exec ${shellQuote(EVERYTHING_SERVER)}`],
  'mcp-proxy': (port) => [join(ROOT, 'node_modules/mcp-proxy/dist/bin/mcp-proxy.mjs'), '--host', '127.0.0.1', '--port', port,
    '--server', 'stream', '--', ...EVERYTHING_SERVER],
};

const withDaemon = ({ gate }) =>
  resident(gate) + resident(gate.privateDaemon());

async function startPeer(t, argsFor) {
  const placeholder = createServer().listen(0, '127.0.0.1');
  await once(placeholder, 'listening');
  const { port } = placeholder.address();
  await once(placeholder.close(), 'close');
  const gate = new Process(spawn(process.execPath, argsFor(`${port}`), { stdio: ['pipe', 'ignore', 'ignore'] }).pid);
  t.after(() => [...gate.descendants(), gate].forEach((member) => member.kill()));
  const listens = () => new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(socket.end())).on('error', () => resolve(false));
  });
  await waitFor('a peer to listen', listens, 30_000);
  return { gate, url: new URL(`http://127.0.0.1:${port}/mcp`) };
}

const caller = (wire) => openCaller(wire, { message: 'hello' }, 'Echo: hello');

async function manyStreams(t) {
  const proxy = await HttpFence.open(t, { server: MODERN_SERVER });
  const agent = new Agent();
  t.after(() => agent.destroy());
  const listen = modernRequest({ id: 1, method: 'subscriptions/listen', params: { notifications: { toolsListChanged: true } } });
  const streams = await Promise.all(Array.from({ length: STREAMS }, () => proxy.start({ ...listen, agent }).answer));
  await proxy.ask(modernRequest(toolCall(1, 'grow')));
  await waitFor('news on every stream', () => streams.every(({ text }) => text.includes('notifications/tools/list_changed')));
  return withDaemon(proxy);
}

export default async function (t) {
  const policy = { default: 'deny', tools: { echo: { rate_limit: '1000000/hour' } } };
  const ours = await HttpFence.open(t, { server: EVERYTHING_SERVER, policy });
  const peers = {};
  const callers = { direct: await caller(Wire.stdio(t, EVERYTHING_SERVER)), ours: await caller(Wire.http(t, ours.url)) };
  for (const [name, argsFor] of Object.entries(PEERS)) {
    peers[name] = await startPeer(t, argsFor);
    callers[name] = await caller(Wire.http(t, peers[name].url));
  }

  const samples = await interleave(callers, PLAN);
  const added = (name) => median(samples[name]) - median(samples.direct);
  const beside = (what, unit, value, baselineOf, ratio) =>
    Object.keys(peers).map((name) => ({ what, unit, value, baseline: [name, baselineOf(name)], target: ratio && { ratio } }));
  const rows = [
    { what: 'round trip', unit: 'µs', value: median(samples.ours), baseline: ['stdio', median(samples.direct)] },
    ...beside('added to a round trip', 'µs', added('ours'), added, 0.2),
    ...beside('proxy alone, RSS', 'MiB', resident(ours.gate), (name) => resident(peers[name].gate)),
    ...beside('proxy and daemon, RSS', 'MiB', withDaemon(ours), (name) => resident(peers[name].gate), 0.1),
    { what: `proxy and daemon, ${STREAMS} open streams`, unit: 'MiB', value: await manyStreams(t), target: { value: 50 } },
  ];
  await ours.close();
  assert.equal(ours.audit.events('call.end').length, (PLAN.rounds + PLAN.warmUp) * PLAN.batch);
  return rows;
}
