// A parallel build of a part of forkfence: inside a fence, outside it, and twice with no probe, to show the noise.
import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Audit, ROOT, Scratch, reported } from '../e2e/lib/index.js';
import { besideFence } from './lib/cheap.js';
import { inFence, outputOf, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

const SOURCES = ['own_reply', 'edit', 'framer', 'id', 'partial_message', 'reply', 'json_lenient', 'match_args'];

export default async function () {
  const scratch = new Scratch();
  // The compiler by its path, since `cc` may be a cache.
  scratch.write('Makefile', `VPATH = ${join(ROOT, 'user/mcp')} ${join(ROOT, 'user/base/io')}
CC = /usr/bin/gcc
CFLAGS = -O2 -g -D_GNU_SOURCE -I${join(ROOT, 'user')}
part.a: ${SOURCES.map((name) => `${name}.o`).join(' ')}
\t$(AR) rcs $@ $^
`);
  const make = ['env', '-u', 'MAKEFLAGS', 'make', '-sB', `-j${availableParallelism()}`, '-C', scratch.directory];
  const build = [program('spawn'), '1', ...make];
  const time = async (argv) => reported(await outputOf(argv), 'ns') / 1e6;
  const bare = () => time(build);

  async function fenced() {
    const audit = new Audit(new Scratch().path('audit.jsonl'));
    const took = await time(inFence(build, ['--audit', audit.path]));
    assert.equal(audit.events('process.exec').filter(({ argv }) => argv[0].endsWith('/cc1')).length, SOURCES.length);
    return took;
  }

  const samples = await interleave(
    { bare, fenced, again: bare, outside: () => besideFence(bare) },
    { rounds: 32, warmUp: 1 },
  );
  const baseline = ['no probe', median(samples.bare)];
  const row = (what, variant, target) => ({ what, value: median(variant), unit: 'ms', baseline, target });
  return [
    row('make -j, fenced and audited', samples.fenced, { ratio: 1.01 }),
    row('make -j, outside the fence', samples.outside, { ratio: 1.01 }),
    row('make -j, no probe again: the noise', samples.again),
  ];
}
