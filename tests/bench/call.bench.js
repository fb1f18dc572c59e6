// The round trip of one tool call, between the official SDK's client and server.
import assert from 'node:assert/strict';
import { EVERYTHING_SERVER, Session, shellQuote } from '../e2e/lib/index.js';
import { echo, openCounted } from './lib/echo.js';
import { interleave, median, quantile } from './lib/sample.js';

const PLAN = { rounds: 100, warmUp: 40, batch: 50 };

export default async function (t) {
  const open = (server) => Session.open(t, { server, direct: true });
  const direct = await open(EVERYTHING_SERVER);
  const relayed = await open(['sh', '-c', `cat | ${shellQuote(EVERYTHING_SERVER)} | cat`]);
  const fenced = await openCounted(t);

  const samples = await interleave(
    { direct: () => echo(direct), relayed: () => echo(relayed), fenced: () => echo(fenced) },
    PLAN,
  );
  await fenced.close();
  assert.equal(fenced.audit.events('call.end').length, (PLAN.rounds + PLAN.warmUp) * PLAN.batch);

  const row = (what, statistic, label, baseline, target) => ({
    what, value: statistic(samples.fenced), unit: 'µs', baseline: [label, statistic(baseline)], target,
  });
  return [
    row('round trip', median, 'direct', samples.direct),
    row('round trip', median, 'cat relay', samples.relayed, { ratio: 1.5 }),
    row('round trip, 99th percentile', (all) => quantile(all, 0.99), 'cat relay', samples.relayed),
  ];
}
