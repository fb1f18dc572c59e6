// What /proc says that a process uses. Sizes are in MiB.
import { readFileSync, readdirSync } from 'node:fs';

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
