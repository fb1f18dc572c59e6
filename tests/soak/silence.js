// Nothing is silent: whatever forkfence killed or refused has its reason in the log, and a live client was told.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { FORKFENCE } from '../e2e/lib/index.js';

/** The events that matter here, from every part of a log that may be too large to hold. */
async function readLog(path) {
  const child = spawn(FORKFENCE, ['events', '--json', path], { stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const events = [];
  for await (const line of createInterface({ input: child.stdout }))
    if (/"event":"(limit|kill|session\.start)"|"signal":9\b/.test(line)) events.push(JSON.parse(line));
  assert.deepEqual(await closed, [0, null]);
  return events;
}

const callsOf = ({ call, candidates = [] }) => (candidates.length ? candidates : [call].filter(Boolean));

/** What a client made of its calls that run a command. */
export class Record {
  /** By the call's number: `{tool, ended, lostForks, told, answeredAt}`. */
  calls = new Map();
  /** By tool, when a result last carried a note on it. */
  notedAt = new Map();
  /** When its session began to end. */
  leftAt = Infinity;

  hear(notes) {
    for (const note of notes) this.notedAt.set(/^forkfence: (?:stopped|refused some of what) (\w+)/.exec(note)?.[1], Date.now());
  }

  /** Whether the call's reply said why, or a later one did, or nobody was left to read it. */
  wasTold(number) {
    const call = this.calls.get(number);
    return !call?.answeredAt || call.told || this.notedAt.get(call.tool) >= call.answeredAt;
  }
}

/** `records` are by the name of their session. Gives how many kills and refusals it has checked. */
export async function assertNothingSilent(path, records) {
  const events = await readLog(path);
  const of = (...kinds) => events.filter(({ event }) => kinds.includes(event));
  const sessions = new Map(of('session.start').map(({ session, name }) => [session, records.get(name)]));
  const reasons = new Set(of('limit', 'kill').flatMap(callsOf));
  const numberOf = (call) => Number(call.split('-')[1]);
  const faults = [];

  for (const exit of of('process.exit')) {
    const record = sessions.get(exit.session);
    const explained = (call) => reasons.has(call) || record.calls.get(numberOf(call))?.ended;
    if (!callsOf(exit).some(explained) && Date.parse(exit.time) < record.leftAt) faults.push(`killed with no reason: ${JSON.stringify(exit)}`);
  }
  for (const reason of of('limit', 'kill')) {
    const record = sessions.get(reason.session);
    if (!callsOf(reason).some((call) => record.wasTold(numberOf(call)))) faults.push(`never told: ${JSON.stringify(reason)}`);
  }
  // A refused child has no event of its own, so its parent's count is the witness.
  const short = [...sessions].flatMap(([session, { calls }]) =>
    [...calls].filter(([, { lostForks }]) => lostForks).map(([number]) => `${session}-${number}`));
  for (const call of short) {
    if (!reasons.has(call)) faults.push(`lost forks with no event: ${call}`);
    if (!sessions.get(call.split('-')[0]).wasTold(numberOf(call))) faults.push(`lost forks and was never told: ${call}`);
  }
  assert.deepEqual(faults, []);
  return { 'kills explained': of('process.exit').length, 'refusals explained': short.length };
}
