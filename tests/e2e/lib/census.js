// What a daemon's probe holds, read from the kernel and not from the daemon.
import { execFileSync } from 'node:child_process';
import { CENSUS } from './paths.js';

/** Gives the number of entries in each hash map by its name, `slots`, and the `budgets` that are not free. */
export function census(daemon) {
  const ids = daemon.process.descriptors().flatMap(({ info }) => info.match(/^map_id:\s*(\d+)/m)?.[1] ?? []);
  return JSON.parse(execFileSync(CENSUS, [...new Set(ids)], { encoding: 'utf8', maxBuffer: Infinity }));
}
