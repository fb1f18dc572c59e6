// What one fork, exec, exit and wait costs: inside a fence, outside it, and with no probe loaded.
import assert from 'node:assert/strict';
import { Audit, Scratch, reported } from '../e2e/lib/index.js';
import { besideFence } from './lib/cheap.js';
import { inFence, outputOf, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

const COUNT = 200;
const SPAWN = [program('spawn'), `${COUNT}`, '/bin/true'];

const cost = async (argv) => reported(await outputOf(argv), 'ns') / 1000;
const unfenced = () => cost(SPAWN);

async function audited() {
  const audit = new Audit(new Scratch().path('audit.jsonl'));
  const took = await cost(inFence(SPAWN, ['--audit', audit.path]));
  assert.equal(audit.events('process.exec').filter(({ argv }) => argv[0] === '/bin/true').length, COUNT);
  return took;
}

export default async function () {
  const samples = await interleave(
    { unfenced, fenced: () => cost(inFence(SPAWN)), audited, outside: () => besideFence(unfenced) },
    { rounds: 21, warmUp: 1 },
  );
  const baseline = ['no probe', median(samples.unfenced)];
  const row = (what, variant, target) => ({ what, value: median(variant), unit: 'µs', baseline, target });
  return [
    row('fork and exec, fenced', samples.fenced),
    row('fork and exec, fenced and audited', samples.audited, { ratio: 1.05 }),
    row('fork and exec, outside the fence', samples.outside),
  ];
}
