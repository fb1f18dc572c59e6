// One reply of 16 MiB: one that the gate passes on as it arrives, and one that it must first have whole.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { Fence, shellQuote } from '../e2e/lib/index.js';
import { CHEAP_SERVER } from './lib/cheap.js';
import { interleave, median } from './lib/sample.js';
import { cpuMicroseconds, peakResident, resident } from './lib/usage.js';

const MIB = 16;

/** A client that reads a pipe into one buffer. Node's streams would cost more than the gate. */
function open(t, options) {
  const { argv, scratch } = new Fence({ server: CHEAP_SERVER, ...options });
  const pipe = scratch.path('pipe');
  execFileSync('mkfifo', [pipe]);
  const output = openSync(pipe, constants.O_RDWR);
  const input = openSync(pipe, constants.O_RDONLY);
  const child = spawn(argv[0], argv.slice(1), { stdio: ['pipe', output, 'inherit'] });
  const closed = once(child, 'close');
  closeSync(output);
  t.after(() => (child.stdin.end(), closeSync(input), closed));

  const room = Buffer.alloc((MIB + 1) * 2 ** 20, 1);
  let id = 0;
  function call(name, n) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++id, method: 'tools/call', params: { name, arguments: { n } } })}\n`);
    let length = 0;
    do {
      const got = readSync(input, room, length, room.length - length);
      assert.ok(got, `no reply from ${argv.join(' ')}`);
      length += got;
    } while (room[length - 1] !== 10);
    return room.subarray(0, length);
  }
  return { pid: child.pid, call };
}

export default async function (t) {
  const relay = open(t, { server: ['sh', '-c', `cat | ${shellQuote(CHEAP_SERVER)} | cat`], direct: true });
  const gate = open(t, { policy: { tools: { large: { rate_limit: '1000/hour' } } } });
  // A note can be added to any reply of a session that has a job.
  const holding = open(t, {});
  holding.call('hold', 1);
  const reply = gate.call('large', MIB);
  assert.ok(reply.equals(relay.call('large', MIB)) && Math.round(reply.length / 2 ** 20) === MIB);

  const fetch = (client) => () => {
    const [cpu, start] = [cpuMicroseconds(client), performance.now()];
    assert.ok(client.call('large', MIB).length >= reply.length);
    return { ms: performance.now() - start, cpu: (cpuMicroseconds(client) - cpu) / 1000 };
  };
  const samples = await interleave({ relay: fetch(relay), gate: fetch(gate), holding: fetch(holding) }, { rounds: 40, warmUp: 3 });
  const typical = (variant, key) => median(variant.map((sample) => sample[key]));
  holding.call('echo', 1);

  const baseline = ['cat relay', typical(samples.relay, 'ms')];
  return [
    { what: `a reply of ${MIB} MiB`, value: typical(samples.gate, 'ms'), unit: 'ms', baseline, target: { ratio: 1.5 } },
    { what: "gate's CPU for it", value: typical(samples.gate, 'cpu'), unit: 'ms' },
    { what: 'the same reply, held whole', value: typical(samples.holding, 'ms'), unit: 'ms', baseline },
    { what: 'gate, peak RSS if it is held', value: peakResident(holding), unit: 'MiB', baseline: ['the reply', MIB], target: { ratio: 3 } },
    { what: 'gate, RSS afterwards', value: resident(holding), unit: 'MiB' },
  ];
}
