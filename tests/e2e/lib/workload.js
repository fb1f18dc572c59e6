// Command lines of tests/fixtures/workload.c.
import { WORKLOAD } from './paths.js';

const FILE_FLAGS = { after: '-w', ready: '-r', until: '-u', report: '-o' };

/** The argv of a mode such as 'fork 50'. Each of `files` (see FILE_FLAGS) names a file in `scratch`. */
export function workloadArgv(mode, scratch, files = {}) {
  const flags = Object.entries(files).flatMap(([key, name]) => [FILE_FLAGS[key], scratch.path(name)]);
  return [WORKLOAD, ...flags, ...mode.split(' ')];
}

export const shellQuote = (argv) => argv.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');

/** The same as a shell command that replaces the shell, so that the shell is not one process more. */
export const workload = (...args) => `exec ${shellQuote(workloadArgv(...args))}`;

/** The same as a shell command that returns at once. */
export const workloadInBackground = (...args) => `${workload(...args)} >/dev/null 2>&1 &`;
