// What a daemon's probe holds, read from the kernel and not from the daemon.
import { execFileSync } from 'node:child_process';
import { isDeepStrictEqual } from 'node:util';
import { CENSUS } from './paths.js';
import { assertBecomes } from './wait.js';

/** Gives the number of entries in each hash map by its name, and the `budgets` that are not free.
 * `change` is 'fill' or 'drain', and a map's name. */
export function census(daemon, ...change) {
  const ids = daemon.process.descriptors().flatMap(({ info }) => info.match(/^map_id:\s*(\d+)/m)?.[1] ?? []);
  return JSON.parse(execFileSync(CENSUS, [...change, ...new Set(ids)], { encoding: 'utf8', maxBuffer: Infinity }));
}

/** The kernel refunds a process a moment after it is reaped, so this waits before it judges. */
export function assertProbeEmpty(daemon) {
  const host = { kind: 'host', processes: 0, threads: 0, memory: 0, cpu: 0, unreaped: 0 };
  const read = () => {
    const { processes, estates, zombies, forkfence_spare: spares, memos, deeds, programs, program_jobs: jobs, budgets, ...rest } = census(daemon);
    const waits = Object.entries(rest).filter(([name, count]) => name.startsWith('wait_') && count);
    // CPU time is a total, and is never given back. A user's budget is never freed, so it only has to be empty.
    const left = budgets.map((budget) => ({ ...budget, cpu: 0 })).filter((budget) => !isDeepStrictEqual(budget, { ...host, kind: 'user' }));
    return { processes, estates, zombies, spares, memos, deeds, programs, jobs, waits, budgets: left };
  };
  return assertBecomes(read, { processes: 0, estates: 0, zombies: 0, spares: 0, memos: 0, deeds: 0, programs: 0, jobs: 0, waits: [], budgets: [host] });
}
