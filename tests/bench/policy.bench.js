// What deciding a call costs as a policy grows, and what a counter weighs as its max does.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { ROOT, reported, runToEnd } from '../e2e/lib/index.js';
import { interleave, median } from './lib/sample.js';

const PROGRAM = resolve(ROOT, process.env.BENCH_PROGRAMS ?? 'build/bench', 'policy');

async function measure(what, size, key) {
  const { status, stdout, stderr } = await runToEnd([PROGRAM, what, `${size}`]);
  assert.equal(status, 0, stderr);
  return reported(stdout, key);
}

export default async function () {
  const decide = (tools) => async () => (await measure('decide', tools, 'ns')) / 1000;
  const weigh = async (max) => (await measure('weigh', max, 'bytes')) / 1024;
  const samples = await interleave({ one: decide(1), many: decide(1000) }, { rounds: 9, warmUp: 1, batch: 1 });
  return [
    {
      what: 'deciding by 3 conditions and 2 limits, among 1,000 tools',
      value: median(samples.many), unit: 'µs', baseline: ['1 tool', median(samples.one)], target: { value: 5 },
    },
    {
      what: 'a full counter with a max of 2,000,000',
      value: await weigh(2_000_000), unit: 'KiB', baseline: ['max of 2,000', await weigh(2000)], target: { ratio: 1.1 },
    },
  ];
}
