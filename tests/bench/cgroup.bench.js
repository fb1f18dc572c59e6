// A fence beside what a user would pick instead: a plain cgroup with `pids.max` and `memory.max`. Both run in a guest whose
// clock counts instructions, so the figures hardly vary.
import { FORKFENCE } from '../e2e/lib/index.js';
import { Guest, reported } from '../guest/lib/index.js';
import { inFence, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

export const onlyWhenNamed = true;

const ROOT = '/sys/fs/cgroup';
const WORK = ['kernel'];

export default async function (t) {
  const programs = [FORKFENCE, program('kernel')];
  const guest = await Guest.boot({ kernel: '6.12', qemu: ['-icount', 'shift=0'], programs });
  t.after(() => guest.stop());
  await guest.output(`cd ${ROOT} && echo '+memory +pids' >cgroup.subtree_control && mkdir box && echo 512 >box/pids.max && echo 8G >box/memory.max`);

  const samples = await interleave({
    bare: () => guest.output(WORK),
    cgroup: () => guest.output(['sh', '-c', `echo $$ >${ROOT}/box/cgroup.procs && exec "$@"`, 'sh', ...WORK]),
    fence: () => guest.output(inFence(WORK, [], 'forkfence')),
  }, { rounds: 3, warmUp: 0 });
  const count = (variant, key) => median(samples[variant].map((output) => reported(output, key) / 1000));

  return [['fork, exit and wait', 'fork'], ['page fault', 'fault']].flatMap(([what, key]) =>
    ['cgroup', 'fence'].map((variant) => ({
      what: `${what} in a ${variant}`, value: count(variant, key), unit: 'instructions', baseline: ['neither', count('bare', key)],
    })));
}
