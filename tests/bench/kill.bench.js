// From the fork that passes a limit until the last of the call's 100 processes is dead.
import { Daemon, callLimits } from '../e2e/lib/index.js';
import { CheapSession } from './lib/cheap.js';
import { interleave, median, quantile } from './lib/sample.js';

const PROCESSES = 100;

export default async function (t) {
  const daemon = await Daemon.open(t);
  const fenced = await CheapSession.open(t, { daemon, ...callLimits({ processes: PROCESSES }) });
  const direct = await CheapSession.open(t, { direct: true });
  const samples = await interleave(
    { fenced: () => fenced.timeDeath('breach', PROCESSES), direct: () => direct.timeDeath('killpg', PROCESSES) },
    { rounds: 300, warmUp: 5 },
  );
  const row = (what, statistic, target) => ({
    what, value: statistic(samples.fenced), unit: 'ms', baseline: ['killpg', statistic(samples.direct)], target,
  });
  return [
    row(`limit passed to ${PROCESSES} processes dead`, median),
    row('the same, 99th percentile', (all) => quantile(all, 0.99), { value: 10 }),
  ];
}
