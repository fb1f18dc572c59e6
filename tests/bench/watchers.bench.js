// Fork and exec in a fence, beside two tools that only watch. They watch a whole machine, so all run in a guest.
import assert from 'node:assert/strict';
import { FORKFENCE } from '../e2e/lib/index.js';
import { Guest, reported, waitFor } from '../guest/lib/index.js';
import { inFence, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

export const onlyWhenNamed = true;

const COUNT = 60;
const SPAWN = ['spawn', `${COUNT}`, '/usr/local/bin/true'];
const WATCHERS = { execsnoop: ['/usr/sbin/execsnoop'], forkstat: ['/usr/bin/forkstat', '-l', '-e', 'fork,exec,exit'] };

export default async function (t) {
  const watchers = Object.values(WATCHERS).map(([path]) => path);
  const guest = await Guest.boot({ kernel: '6.12', programs: [FORKFENCE, program('spawn'), '/bin/true', ...watchers] });
  t.after(() => guest.stop());
  await guest.output('grep -q tracefs /proc/mounts || mount -t tracefs tracefs /sys/kernel/tracing');

  const cost = async (argv) => reported(await guest.output(argv), 'ns') / 1000;
  const countLines = async (pattern) => Number((await guest.run(['grep', '-c', pattern, '/tmp/log'])).stdout);

  async function fenced() {
    await guest.output('rm -f /tmp/log');
    const took = await cost(inFence(SPAWN, ['--audit', '/tmp/log'], 'forkfence'));
    assert.equal(await countLines('"argv":."/usr/local/bin/true"'), COUNT);
    return took;
  }

  const watched = (name) => async () => {
    await guest.output('rm -f /tmp/log');
    const watcher = guest.spawn(`exec ${[name, ...WATCHERS[name].slice(1)].join(' ')} >/tmp/log`);
    // Its output may be buffered, so only a run that it has logged shows that it watches.
    await waitFor(`${name} to watch`, async () => (await cost(SPAWN), countLines('bin/true')), 60_000);
    const took = await cost(SPAWN);
    watcher.kill('SIGINT');
    await guest.within(`${name} to stop`, watcher.closed);
    return took;
  };

  const samples = await interleave(
    { bare: () => cost(SPAWN), forkfence: fenced, execsnoop: watched('execsnoop'), forkstat: watched('forkstat') },
    { rounds: 9, warmUp: 0 },
  );
  const baseline = ['nothing', median(samples.bare)];
  return ['forkfence', ...Object.keys(WATCHERS)].map((name) => ({
    what: `fork and exec under ${name}, emulated`, value: median(samples[name]), unit: 'µs', baseline,
  }));
}
