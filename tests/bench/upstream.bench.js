// An HTTP server behind `forkfence proxy --upstream --pid`, and behind `forkfence run --upstream`.
import { Agent } from 'node:http';
import { HttpFence, mockUpstream, startUpstream, viaBridge, waitFor } from '../e2e/lib/index.js';
import { openCaller } from './lib/caller.js';
import { interleave, median } from './lib/sample.js';
import { resident } from './lib/usage.js';
import { Wire } from './lib/wire.js';

const PLAN = { rounds: 30, warmUp: 20, batch: 50 };
const STREAMS = 1000;

const caller = (wire) => openCaller(wire, undefined, '{}');

async function manyStreams(t) {
  const news = `data: ${JSON.stringify({ jsonrpc: '2.0', method: 'notifications/tools/list_changed' })}\n\n`;
  const url = await mockUpstream(t, (_, response) => response.writeHead(200, { 'Content-Type': 'text/event-stream' }).write(news));
  const proxy = await HttpFence.open(t, { server: [], flags: ['--upstream', url] });
  const agent = new Agent();
  const streams = [];
  t.after(() => agent.destroy());
  while (streams.length < STREAMS) streams.push(await proxy.start({ method: 'GET', agent }).answer);
  await waitFor('news on every stream', () => streams.every(({ text }) => text === news));
  return [proxy.gate, ...proxy.gate.descendants()].reduce((sum, member) => sum + resident(member), 0);
}

export default async function (t) {
  const policy = { default: 'deny', tools: { echo: { rate_limit: '1000000/hour' } } };
  const upstream = await startUpstream(t);
  const url = upstream.url('/json');
  const proxy = await HttpFence.open(t, { server: [], policy, flags: ['--upstream', url, '--pid', `${upstream.process.pid}`] });
  const samples = await interleave({
    direct: await caller(Wire.http(t, new URL(url))),
    proxy: await caller(Wire.http(t, proxy.url)),
    run: await caller(Wire.stdio(t, viaBridge(url, { policy }).server)),
  }, PLAN);
  const trip = (name) => ({ what: `round trip, ${name}`, unit: 'µs', value: median(samples[name]), baseline: ['direct', median(samples.direct)] });
  return [
    trip('proxy'),
    trip('run'),
    { what: `proxy and daemon with ${STREAMS} open streams, RSS`, unit: 'MiB', value: await manyStreams(t), target: { value: 50 } },
  ];
}
