// What one fork, exec, exit and wait costs: inside a fence, outside it, and with no probe loaded.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { Audit, FORKFENCE, ROOT, RawSession, Scratch, reported, runToEnd } from '../e2e/lib/index.js';
import { interleave, median } from './lib/sample.js';

const COUNT = 200;
const SPAWN = [resolve(ROOT, process.env.BENCH_PROGRAMS ?? 'build/bench', 'spawn'), `${COUNT}`, '/bin/true'];

async function spawnCost(launcher = []) {
  const { status, stdout, stderr } = await runToEnd([...launcher, ...SPAWN]);
  assert.equal(status, 0, stderr);
  return reported(stdout, 'ns') / 1000;
}

const fenced = (...flags) =>
  spawnCost([FORKFENCE, 'exec', '--limit', 'processes=32,memory=1Gi', ...flags, '--tool', 'spawn', '--']);

async function audited() {
  const audit = new Audit(new Scratch().path('audit.jsonl'));
  const cost = await fenced('--audit', audit.path);
  assert.equal(audit.events('process.exec').filter(({ argv }) => argv[0] === '/bin/true').length, COUNT);
  return cost;
}

async function outside() {
  const session = RawSession.open(null);
  try {
    await session.initialize();
    return await spawnCost();
  } finally {
    await session.close();
  }
}

export default async function () {
  const samples = await interleave({ unfenced: spawnCost, fenced, audited, outside }, { rounds: 15, warmUp: 1 });
  const baseline = ['no probe', median(samples.unfenced)];
  const row = (what, variant) => ({ what, value: median(variant), unit: 'µs', baseline });
  return [
    row('fork and exec, fenced', samples.fenced),
    row('fork and exec, fenced and audited', samples.audited),
    row('fork and exec, outside the fence', samples.outside),
  ];
}
