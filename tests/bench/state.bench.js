// What a commit adds to a counted call, for a counter with few calls in its window and for one with many.
import { EVERYTHING_SERVER, Scratch, Session } from '../e2e/lib/index.js';
import { echo } from './lib/echo.js';
import { interleave, median, quantile } from './lib/sample.js';

export default async function (t) {
  const open = (window, flags) => {
    const limited = (max) => ({ limits: [{ counter: 'calls', window, max }] });
    // The smaller max keeps the daemon from counting calls in advance.
    const policy = { tools: { echo: limited(1_000_000), other: limited(1) } };
    return Session.open(t, { server: EVERYTHING_SERVER, policy, flags });
  };
  const stored = (window) => open(window, ['--state', new Scratch().path('state')]);
  const [memory, short, long] = [await open('hour', []), await stored('second'), await stored('hour')];
  const samples = await interleave(
    { memory: () => echo(memory), short: () => echo(short), long: () => echo(long) },
    { rounds: 60, warmUp: 40, batch: 50 },
  );
  const row = (what, statistic, variant) => ({
    what, value: statistic(samples[variant]), unit: 'µs', baseline: ['in memory', statistic(samples.memory)],
  });
  return [
    row('stored counter, window of a second', median, 'short'),
    row('stored counter, over 1,024 calls in its window', median, 'long'),
    row('the same, 99th percentile', (all) => quantile(all, 0.99), 'long'),
  ];
}
