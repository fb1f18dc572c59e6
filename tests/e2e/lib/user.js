// Running things as users who have no privilege, and perhaps no access to the checkout.
import { chmodSync, copyFileSync } from 'node:fs';
import { ENROL, FIXTURE_SERVER, FORKFENCE, SHELL_SERVER, SOAK_SERVER, WORKLOAD, WRITER } from './paths.js';
import { Scratch } from './scratch.js';

export const NOBODY = 65534;
export const STRANGER = 54321;

const NAMES = new Map([
  [FORKFENCE, 'forkfence'], [WORKLOAD, 'workload'], [ENROL, 'enrol'], [FIXTURE_SERVER[1], 'server.mjs'],
  [SOAK_SERVER, 'soak-server'], [WRITER, 'writer'], [SHELL_SERVER, 'shell-server'],
]);
let copies;

function copyOf(path) {
  const name = NAMES.get(path);
  copies ??= new Scratch();
  if (!copies.has(name)) {
    copyFileSync(path, copies.path(name));
    chmodSync(copies.path(name), 0o755);
  }
  return copies.path(name);
}

/** The command line, with copies that every user can run in place of the project's programs. */
export const forAnyone = (argv) => argv.map((word) => (NAMES.has(word) ? copyOf(word) : word));

/** The command line as this user would run it; unchanged with no `uid`. */
export const asUser = (uid, argv) =>
  uid === undefined ? argv : ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', ...forAnyone(argv)];
