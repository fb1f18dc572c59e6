// What 100 `fence` rules add, inside the probe, to an exec that matches none of them.
import assert from 'node:assert/strict';
import { Daemon, NOBODY, reported } from '../e2e/lib/index.js';
import { Programs } from '../e2e/lib/rules.js';
import { outputOf, program } from './lib/programs.js';
import { interleave, median } from './lib/sample.js';

export default async function (t) {
  const programs = new Programs();
  const fence = Array.from({ length: 100 }, (_, n) => ({ program: programs.path(n % 2 ? `bin/server-${n}` : `agent-${n}/`) }));
  const daemon = await Daemon.open(t, { policy: {} });
  const ids = daemon.process.programIds();
  const measure = (policy, path) => async () => {
    await daemon.reload(policy);
    return reported(await outputOf([program('exec'), path, String(NOBODY), ...ids]), 'rules') / 1000;
  };
  const ns = await interleave({
    none: measure({}, '/usr/bin/true'),
    far: measure({ fence }, '/usr/bin/true'),
    near: measure({ fence }, programs.copy('/usr/bin/true', 'bin/server-100')),
  }, { rounds: 9, warmUp: 1 });
  assert.deepEqual(daemon.audit.events('session.start'), []);
  return [['an exec that matches none of 100', ns.far], ['the same, beside the programs that they name', ns.near]].map(([what, values]) => ({
    what, value: median(values), unit: 'ns', baseline: ['no rule', median(ns.none)], target: { added: 1000 },
  }));
}
