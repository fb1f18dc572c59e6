// Attribution against ground truth: the servers write down which request started which process.
import { readJsonLines } from './audit.js';
import { ROOT } from './paths.js';
import { Process } from './process.js';
import { Scratch } from './scratch.js';
import { Session, callLimits } from './session.js';
import { waitFor } from './wait.js';

export const SPAWN_SERVERS = {
  Node: [process.execPath, `${ROOT}/tests/fixtures/spawn-server.js`],
  Python: ['/usr/bin/python3', `${ROOT}/tests/fixtures/spawn-server.py`],
};

/** Opens one of those servers. Each call may have one process, so a process charged to a wrong call breaks a limit. */
export async function openSpawner(t, name, { direct } = {}) {
  const scratch = new Scratch();
  const server = [...SPAWN_SERVERS[name], scratch.path('truth')];
  const session = await Session.open(t, { server, scratch, direct, ...callLimits({ processes: 1 }) });
  return Object.assign(session, { sent: [], marks: 0 });
}

/** Makes `calls` calls, `inFlight` at a time, and returns the truth about their processes. */
async function drive(session, { tool, telling, inFlight, calls }) {
  const { sent, scratch } = session;
  const first = sent.length;
  const work = async () => {
    while (sent.length < first + calls) {
      const number = sent.push(Number(process.hrtime.bigint() / 1000n)) - 1;
      const extra = telling ? `0.0000${String(number).padStart(5, '0')}` : undefined;
      await session.call(tool, { serial: `call-${number}`, extra });
    }
  };
  await Promise.all(Array.from({ length: inFlight }, work));
  await waitFor('every spawn', () => readJsonLines(scratch.path('truth')).length === sent.length);
  return readJsonLines(scratch.path('truth')).slice(first);
}

/** The share of spawns, in percent, that belong to the call which the client had sent last. */
export async function measureLatestWins(session, row) {
  const truth = await drive(session, row);
  const right = ({ serial, time }) => serial === `call-${session.sent.findLastIndex((sent) => sent <= time)}`;
  return (100 * truth.filter(right).length) / truth.length;
}

function score(audit, truth) {
  const callOf = new Map(audit.events('call.start').map(({ request_id: id, call }) => [id, call]));
  const exitOf = new Map(audit.events('process.exit').map((exit) => [exit.pid, exit]));
  const counts = { right: 0, shared: 0, wrong: 0 };
  for (const spawn of truth) {
    const { call, candidates = [] } = exitOf.get(spawn.pid) ?? {};
    const own = callOf.get(spawn.id);
    counts[call === own ? 'right' : !call && candidates.includes(own) ? 'shared' : 'wrong']++;
  }
  return Object.fromEntries(Object.entries(counts).map(([verdict, count]) => [verdict, (100 * count) / truth.length]));
}

/** The percentages of `right`, `shared` and `wrong`, and the number `killed`. */
export async function measureAccuracy(session, row) {
  const { audit } = session;
  const stoppedBefore = audit.events('limit').length;
  const truth = await drive(session, row);
  await Promise.all(truth.map(({ pid }) => new Process(pid).gone()));
  // A process that was stopped at its fork has no exit event to wait for, and the log is written in order.
  await session.call('nothing', { serial: 'none' });
  const marks = ++session.marks;
  const mark = await waitFor('the mark', () => audit.events('call.start', { tool: 'nothing' })[marks - 1]);
  await audit.event('call.end', { call: mark.call });
  return { ...score(audit, truth), killed: audit.events('limit').length - stoppedBefore };
}

/** The least percentage that must be right. Undefined for a row that no target binds. */
export function leastRight({ tool, telling, inFlight }) {
  if (tool === 'late' && !telling) return undefined;
  if (inFlight === 1) return 100;
  if (inFlight !== 16) return 0;
  return telling ? 99 : tool === 'timer' ? 0 : 95;
}
