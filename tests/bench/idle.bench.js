// The host's daemon and a gate, once they have worked and have nothing more to do.
import { setTimeout as sleep } from 'node:timers/promises';
import { Daemon } from '../e2e/lib/index.js';
import { CheapSession } from './lib/cheap.js';
import { resident, unshared, wakeUps } from './lib/usage.js';

const SETTLE = 6000; // the timer of the last question to the daemon fires once, after 5 s
const WATCH = 10_000;

export default async function (t) {
  const daemon = await Daemon.open(t);
  const fresh = resident(daemon.process);
  const session = await CheapSession.open(t, { daemon, policy: { tools: { spawn: { rate_limit: '1000000/hour' } } } });
  for (let i = 0; i < 2000; i++) await session.timeChecked('spawn');
  await sleep(SETTLE);

  const members = Object.entries({ gate: session.gate, "host's daemon": daemon.process });
  const before = members.map(([, member]) => wakeUps(member));
  await sleep(WATCH);
  return [
    { what: "host's daemon, RSS at its start", value: fresh, unit: 'MiB', target: { value: 10 } },
    { what: "host's daemon, RSS after work", value: resident(daemon.process), unit: 'MiB', target: { value: 10 } },
    { what: 'gate, private', value: unshared(session.gate), unit: 'MiB', target: { value: 3 } },
    ...members.map(([name, member], i) => ({
      what: `${name}, in ${WATCH / 1000} s`, value: wakeUps(member) - before[i], unit: 'wake-ups', target: { value: 0 },
    })),
  ];
}
