// The daemon's CPU time for one call, in a session that has many other calls in flight.
import { Daemon, waitFor } from '../e2e/lib/index.js';
import { CheapSession } from './lib/cheap.js';
import { interleave, median } from './lib/sample.js';
import { cpuMicroseconds } from './lib/usage.js';

const CALLS = 200; // of a sample

async function open(t, count) {
  const daemon = await Daemon.open(t);
  const session = daemon.keep(await CheapSession.open(null, { daemon }));
  session.pend(count);
  await waitFor(`${count} calls in flight`, async () => (await daemon.list())[0].calls.length === count, 120_000);
  return async () => {
    const before = cpuMicroseconds(daemon.process);
    for (let i = 0; i < CALLS; i++) await session.timeChecked('echo');
    return (cpuMicroseconds(daemon.process) - before) / CALLS;
  };
}

export default async function (t) {
  const { few, many } = await interleave({ few: await open(t, 250), many: await open(t, 4000) }, { rounds: 25, warmUp: 2 });
  return [{
    what: "daemon's CPU for a call, with 4,000 in flight", value: median(many), unit: 'µs', baseline: ['with 250', median(few)], target: { ratio: 1.2 },
  }];
}
