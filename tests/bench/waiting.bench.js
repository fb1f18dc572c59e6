// Eight calls that each grow to 300 MiB and work for a second, under 1 GiB for all. At most three fit at a time.
import { Daemon, WORKLOAD } from '../e2e/lib/index.js';
import { assertFinished, shell } from '../e2e/lib/waiting.js';
import { interleave, median } from './lib/sample.js';

const CALL = { memory: '400MiB' };

export default async function (t) {
  const daemon = await Daemon.open(t);
  const waiting = await daemon.session(shell({ call: CALL, session: { memory: '1GiB', on_limit: 'wait' } }));
  // The perfect schedule knows that each call will stop at 300 MiB.
  const perfect = await daemon.session(shell({ call: CALL, session: { concurrent_calls: 3 } }));
  const timeEight = (session) => async () => {
    const began = performance.now();
    const run = (_, n) => session.call('run', { command: `exec ${WORKLOAD} -h 1000 allocate 300 >/dev/null # call-number-${n}` });
    (await Promise.all(Array.from({ length: 8 }, run))).forEach(assertFinished);
    return performance.now() - began;
  };
  const samples = await interleave({ waiting: timeEight(waiting), perfect: timeEight(perfect) }, { rounds: 5, warmUp: 1 });
  return [{
    what: 'eight calls of 300 MiB under 1 GiB',
    value: median(samples.waiting),
    unit: 'ms',
    baseline: ['three at a time', median(samples.perfect)],
    target: { ratio: 1.3 },
  }];
}
