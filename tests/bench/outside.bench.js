// What a loaded probe adds to the kernel's work for a process that is in no fence.
import { reported } from '../e2e/lib/index.js';
import { besideFence } from './lib/cheap.js';
import { outputOf, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

const ROWS = { call: 'system call', fork: 'fork, exit and wait', fault: 'page fault' };

export default async function () {
  const bare = () => outputOf([program('kernel')]);
  const outputs = await interleave({ bare, beside: () => besideFence(bare) }, { rounds: 15, warmUp: 1 });
  const ns = (variant, key) => median(variant.map((output) => reported(output, key))) / 1000;
  return Object.entries(ROWS).map(([key, what]) => ({
    what, value: ns(outputs.beside, key), unit: 'ns', baseline: ['no probe', ns(outputs.bare, key)],
  }));
}
