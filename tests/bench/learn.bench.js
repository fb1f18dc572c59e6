// The time and memory that it takes to read a million events.
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { Scratch } from '../e2e/lib/index.js';
import { callEnd, callStart, line, sessionStart } from '../e2e/lib/log.js';
import { measureCommand } from './lib/usage.js';

const SESSIONS = 1000;
const CALLS = 250; // of each session, and each has four events

function sessionText(index) {
  const session = index.toString(16).padStart(12, '0');
  let text = sessionStart(index * 10, session);
  for (let n = 1; n <= CALLS; n++) {
    const at = index * 10 + n / 25;
    const call = `${session}-${n}`;
    const process = { pid: 4000 + n, ppid: 3999, call, evidence: 'match', candidates: [] };
    text += callStart(at, call, `tool_${n % 50}`) +
      line(at, 'process.exec', session, { ...process, argv: ['cc', '-O2', '-Wall', '-c', `source/file${n}.c`] }) +
      line(at, 'process.exit', session, { ...process, status: 0 }) + callEnd(at, call, { peak_processes: n % 7 });
  }
  return text;
}

async function measure(what, args, target) {
  const result = await measureCommand(args);
  assert.match(result.stdout, new RegExp(`(from|Of) ${SESSIONS * CALLS} calls`));
  return {
    stdout: result.stdout,
    time: { what: `${what}, a million events`, value: result.seconds, unit: 's', target: target && { value: 10 } },
    memory: { what: `${what}, peak RSS`, value: result.mib, unit: 'MiB', target: target && { value: 64 } },
  };
}

export default async function () {
  const scratch = new Scratch();
  const log = scratch.path('audit.jsonl');
  for (let index = 0; index < SESSIONS; index++) appendFileSync(log, sessionText(index));

  const learn = await measure('learn', ['learn', log], true);
  const replay = await measure('check --replay', ['check', scratch.write('policy.yaml', learn.stdout), '--replay', log]);
  return [learn.time, learn.memory, replay.time, replay.memory];
}
