// What a process uses. Sizes are in MiB.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { FORKFENCE, runToEnd } from '../../e2e/lib/index.js';
import { timed } from './sample.js';

export const readProc = ({ pid }, name) => readFileSync(`/proc/${pid}/${name}`, 'utf8');
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const field = (text, key) => Number(text.match(new RegExp(`^${key}:\\s+(\\d+)`, 'm'))[1]);

function size(member, name, ...keys) {
  const text = readProc(member, name);
  return sum(keys.map((key) => field(text, key))) / 1024;
}

export const resident = (member) => size(member, 'smaps_rollup', 'Rss');
export const unshared = (member) => size(member, 'smaps_rollup', 'Private_Clean', 'Private_Dirty');
export const peakResident = (member) => size(member, 'status', 'VmHWM');

function scheduled(member, column) {
  const threads = readdirSync(`/proc/${member.pid}/task`);
  return sum(threads.map((thread) => Number(readProc(member, `task/${thread}/schedstat`).split(' ')[column])));
}

export const cpuMicroseconds = (member) => scheduled(member, 0) / 1000;
/** How often any of its threads has been given a CPU. */
export const wakeUps = (member) => scheduled(member, 2);

// The kernel keeps a child's peak after it has gone, which /proc does not.
const WITH_PEAK = `import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)`;

/** Runs a command of forkfence, which must succeed. Gives `{stdout, seconds, mib}`, the last of which is its peak RSS. */
export async function measureCommand(args) {
  let result;
  const ms = await timed(async () => (result = await runToEnd(['python3', '-c', WITH_PEAK, FORKFENCE, ...args])));
  assert.equal(result.status, 0, result.stderr);
  return { stdout: result.stdout, seconds: ms / 1000, mib: Number(result.stderr.trim().split('\n').at(-1)) / 1024 };
}
