// What counting bytes written adds to a process that writes a file, inside a fence and outside every fence.
import { Scratch, reported } from '../e2e/lib/index.js';
import { besideFence } from './lib/cheap.js';
import { inFence, outputOf, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

const ROWS = { page: '4 KiB at a time', large: '1 MiB at a time' };

export default async function () {
  const argv = [program('write'), new Scratch().path('file')];
  const bare = () => outputOf(argv);
  const outputs = await interleave({
    bare,
    beside: () => besideFence(bare),
    fenced: () => outputOf(inFence(argv, ['--session-limit', 'disk_writes=1TiB'])),
  }, { rounds: 15, warmUp: 1 });
  const us = (variant, key) => median(outputs[variant].map((output) => reported(output, key))) / 1000;
  return [['fenced', 'in a fence', 1.02], ['beside', 'outside every fence', 1.01]].flatMap(([variant, where, ratio]) =>
    Object.entries(ROWS).map(([key, how]) => ({
      what: `a MiB written ${how}, ${where}`, value: us(variant, key), unit: 'µs', baseline: ['no probe', us('bare', key)], target: { ratio },
    })));
}
