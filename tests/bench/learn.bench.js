// The time and memory that it takes to read a million events.
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { FORKFENCE, Scratch, runToEnd } from '../e2e/lib/index.js';
import { callEnd, callStart, line, sessionStart } from '../e2e/lib/log.js';
import { timed } from './lib/sample.js';

const SESSIONS = 1000;
const CALLS = 250; // of each session, and each has four events

// The kernel keeps a child's peak after it has gone, which /proc does not.
const WITH_PEAK = `import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)`;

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
  let result;
  const ms = await timed(async () => (result = await runToEnd(['python3', '-c', WITH_PEAK, FORKFENCE, ...args])));
  assert.equal(result.status, 0, result.stderr);
  assert.match(result.stdout, new RegExp(`(from|Of) ${SESSIONS * CALLS} calls`));
  return {
    stdout: result.stdout,
    time: { what: `${what}, a million events`, value: ms / 1000, unit: 's', target: target && { value: 10 } },
    memory: { what: `${what}, peak RSS`, value: Number(result.stderr) / 1024, unit: 'MiB', target: target && { value: 64 } },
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
