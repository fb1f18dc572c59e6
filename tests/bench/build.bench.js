// A parallel build of a part of forkfence: inside a fence and outside it. The build's own time varies by more than
// forkfence adds, so this measures forkfence's time directly, as a share of the build's.
import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Daemon, ROOT, Scratch, reported } from '../e2e/lib/index.js';
import { inFence, outputOf, program } from './lib/programs.js';
import { interleave, median, quantile } from './lib/sample.js';
import { cpuMicroseconds } from './lib/usage.js';

const SOURCES = ['own_reply', 'edit', 'framer', 'id', 'partial_message', 'reply', 'json_lenient', 'match_args'];

export default async function (t) {
  const scratch = new Scratch();
  // The compiler by its path, since `cc` may be a cache.
  scratch.write('Makefile', `VPATH = ${join(ROOT, 'user/mcp')} ${join(ROOT, 'user/base/io')}
CC = /usr/bin/gcc
CFLAGS = -O2 -g -D_GNU_SOURCE -I${join(ROOT, 'user')}
part.a: ${SOURCES.map((name) => `${name}.o`).join(' ')}
\t$(AR) rcs $@ $^
`);
  const make = ['env', '-u', 'MAKEFLAGS', 'make', '-sB', `-j${availableParallelism()}`, '-C', scratch.directory];
  const daemon = await Daemon.open(t);
  const build = [program('probe_time'), ...daemon.process.programIds(), '--', ...make];

  const measure = (argv) => async () => {
    const before = cpuMicroseconds(daemon.process);
    const output = await outputOf(argv);
    const [work, probe] = ['work', 'probe'].map((key) => reported(output, key) / 1000);
    const own = cpuMicroseconds(daemon.process) - before;
    return { probe: (100 * probe) / work, daemon: (100 * own) / work, both: (100 * (probe + own)) / work };
  };
  const plan = { rounds: 25, warmUp: 1 };
  const { fenced, outside } = await interleave({ fenced: measure(inFence(build, ['--socket', daemon.socket])), outside: measure(build) }, plan);
  const compiled = daemon.audit.events('process.exec').filter(({ argv }) => argv[0].endsWith('/cc1'));
  assert.equal(compiled.length, SOURCES.length * (plan.rounds + plan.warmUp));

  const halfSpread = (values) => (quantile(values, 0.75) - quantile(values, 0.25)) / 2;
  const row = (what, samples, key, statistic, target) =>
    ({ what, value: statistic(samples.map((sample) => sample[key])), unit: '%', target });
  return [
    row('make -j, fenced and audited', fenced, 'both', median, { value: 0.5 }),
    row('of that, the probe', fenced, 'probe', median),
    row('of that, the daemon', fenced, 'daemon', median),
    row('the noise of one such build', fenced, 'both', halfSpread),
    row('make -j, outside the fence', outside, 'both', median, { value: 0.1 }),
    row('the noise of one such build', outside, 'both', halfSpread),
  ];
}
