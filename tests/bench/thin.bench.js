// The round trip of one call between a client and a server in C, which hide nothing of forkfence's share.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Daemon, Fence, Scratch, shellQuote } from '../e2e/lib/index.js';
import { CHEAP_SERVER } from './lib/cheap.js';
import { program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

const PLAN = { rounds: 40, warmUp: 4 };
const TURN = 200;
// The variants take turns, so each session rests for longer than permits last, as that of an agent does.
const PAUSED_PLAN = { rounds: 100, warmUp: 2 };
const PAUSE_US = 30_000;

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

function open(t, options) {
  const { argv, audit } = new Fence({ server: CHEAP_SERVER, ...options });
  const child = spawn(program('client'), argv, { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const closed = once(child, 'close');
  const close = () => (child.stdin.end(), closed);
  t.after(close);
  async function turn(count, pause) {
    child.stdin.write(`${count} ${pause}\n`);
    return (await lines.next()).value.trim().split(' ').map((ns) => ns / 1000);
  }
  return { turn, close, audit };
}

export default async function (t) {
  const counted = { tools: { echo: { limits: [{ counter: 'calls', window: 'hour', max: 1_000_000 }] } } };
  const clients = {
    relay: open(t, { server: ['sh', '-c', `cat | ${shellQuote(CHEAP_SERVER)} | cat`], direct: true }),
    plain: open(t, {}),
    counted: open(t, { policy: counted }),
    stored: open(t, { policy: counted, flags: ['--state', new Scratch().path('state')] }),
    host: open(t, { daemon: await Daemon.open(t) }),
  };
  const measure = (count, pause, plan) =>
    interleave(Object.fromEntries(Object.entries(clients).map(([name, { turn }]) => [name, () => turn(count, pause)])), plan);
  const [steady, paused] = [await measure(TURN, 0, PLAN), await measure(1, PAUSE_US, PAUSED_PLAN)];
  for (const { close, audit } of [clients.plain, clients.counted, clients.stored, clients.host]) {
    await close();
    assert.equal(audit.events('call.end').length, (PLAN.rounds + PLAN.warmUp) * TURN + PAUSED_PLAN.rounds + PAUSED_PLAN.warmUp);
  }

  const row = (what, samples, name, target, statistic = median) => ({
    what, value: statistic(samples[name].flat()), unit: 'µs', baseline: ['cat relay', statistic(samples.relay.flat())], target,
  });
  return [
    row('an audited call', steady, 'plain', { ratio: 1.4 }),
    row('with a counter in memory', steady, 'counted'),
    row('with a counter in --state', steady, 'stored', { ratio: 1.7 }),
    row('the same, the mean', steady, 'stored', undefined, mean),
    row("an audited call, with the host's daemon", steady, 'host', { ratio: 1.4 }),
    row('an audited call, after a pause', paused, 'plain', { ratio: 1.4 }),
    row('with a counter in --state, after a pause', paused, 'stored', { ratio: 1.7 }),
  ];
}
