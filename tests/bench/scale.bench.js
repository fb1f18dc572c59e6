// A call on a daemon with 1,000 sessions and 10,000 sleeping processes, beside one with a tenth of each.
import assert from 'node:assert/strict';
import { Daemon, callLimits } from '../e2e/lib/index.js';
import { CheapSession } from './lib/cheap.js';
import { interleave, median, quantile } from './lib/sample.js';
import { cpuMicroseconds, peakResident } from './lib/usage.js';

const SESSIONS = 1000;
const SLEEPERS = 10; // of each session
const VICTIMS = 100;
const AT_ONCE = 10;

/** The calls are made in the newest session, which a walk over all would reach last. */
async function populate(t, count, sessions) {
  const daemon = await Daemon.open(t);
  const { scratch } = daemon;
  const policy = scratch.policy({ ...callLimits({ processes: VICTIMS }).policy, tools: { echo: { rate_limit: '1000000/hour' } } });
  async function add() {
    const session = await CheapSession.open(null, { daemon, scratch, policy });
    sessions.push(session);
    await session.timeChecked('hold', SLEEPERS);
  }
  for (let open = 0; open < count; open += AT_ONCE) await Promise.all(Array.from({ length: AT_ONCE }, add));
  return { daemon, count, session: sessions.at(-1) };
}

async function assertAlive({ daemon, count }) {
  const sessions = await daemon.list();
  assert.equal(sessions.flatMap(({ processes }) => processes).length, count * (SLEEPERS + 1));
}

async function measure(small, large) {
  const compare = (act, plan) => interleave({ small: () => act(small), large: () => act(large) }, plan);
  const row = (what, unit, samples, statistic, target) => ({
    what, value: statistic(samples.large), unit, baseline: ['a tenth', statistic(samples.small)], target,
  });

  const echo = await compare(({ session }) => session.timeChecked('echo'), { rounds: 60, warmUp: 4, batch: 50 });
  const spawn = await compare(({ session }) => session.timeChecked('spawn'), { rounds: 40, warmUp: 2, batch: 20 });
  const cpu = await compare(async ({ daemon, session }) => {
    const before = cpuMicroseconds(daemon.process);
    for (let i = 0; i < 100; i++) await session.timeChecked('spawn');
    return (cpuMicroseconds(daemon.process) - before) / 100;
  }, { rounds: 9, warmUp: 0 });
  const death = await compare(({ session }) => session.timeDeath('breach', VICTIMS), { rounds: 25, warmUp: 1 });
  const peak = { small: [peakResident(small.daemon.process)], large: [peakResident(large.daemon.process)] };
  await assertAlive(small);
  await assertAlive(large);

  return [
    row('round trip', 'µs', echo, median, { ratio: 1.2 }),
    row('round trip, 99th percentile', 'µs', echo, (all) => quantile(all, 0.99)),
    row('round trip with a fork', 'µs', spawn, median, { ratio: 1.2 }),
    row("daemon's CPU for such a call", 'µs', cpu, median),
    row(`limit passed to ${VICTIMS} processes dead`, 'ms', death, median, { ratio: 1.1 }),
    row('daemon, peak RSS', 'MiB', peak, median, { value: 64 }),
  ];
}

export default async function (t) {
  const sessions = [];
  try {
    return await measure(await populate(t, SESSIONS / 10, sessions), await populate(t, SESSIONS, sessions));
  } finally {
    while (sessions.length) await Promise.all(sessions.splice(-AT_ONCE).map((session) => session.close()));
  }
}
