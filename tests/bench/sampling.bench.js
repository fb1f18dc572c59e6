// How soon a sample stops a call that copies pages, alone and beside a session whose samples are costly.
import { Daemon, Process, assertStopped, callLimits } from '../e2e/lib/index.js';
import { interleave, median, timed } from './lib/sample.js';

async function open(t, hasNeighbour) {
  const daemon = await Daemon.open(t);
  if (hasNeighbour) {
    const neighbour = await daemon.session(callLimits({ memory: '400MiB' }));
    neighbour.work('segment 20 200', { ready: 'up', until: 'never' }).catch(() => {});
    await Process.announced(neighbour.scratch, 'up');
  }
  const session = await daemon.session(callLimits({ memory: '128MiB' }));
  return () => timed(async () => assertStopped(await session.work('copy 2 100', { until: 'never' }), 'memory'));
}

export default async function (t) {
  const { alone, beside } = await interleave({ alone: await open(t, false), beside: await open(t, true) }, { rounds: 5, warmUp: 0 });
  return [{ what: 'a call that only a sample stops, beside a costly session', value: median(beside), unit: 'ms', baseline: ['alone', median(alone)] }];
}
