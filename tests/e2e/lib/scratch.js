// Temporary files, removed when the process exits.
import { chmodSync, chownSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitFor } from './wait.js';

const directories = [];
process.on('exit', () => directories.forEach((path) => rmSync(path, { recursive: true, force: true })));

export class Scratch {
  /** @param uid  the user who may write to it */
  constructor(uid) {
    this.directory = mkdtempSync(join(tmpdir(), 'forkfence-'));
    directories.push(this.directory);
    // Under sudo the server runs as the user who called sudo.
    const { SUDO_UID, SUDO_GID } = process.env;
    if (uid !== undefined) chownSync(this.directory, uid, uid);
    else if (SUDO_UID && process.getuid() === 0) chownSync(this.directory, Number(SUDO_UID), Number(SUDO_GID));
    chmodSync(this.directory, 0o755);
  }

  path(name) {
    return join(this.directory, name);
  }

  write(name, content = '') {
    writeFileSync(this.path(name), content);
    return this.path(name);
  }

  /** The file's text, empty if there is no such file. */
  read(name) {
    return existsSync(this.path(name)) ? readFileSync(this.path(name), 'utf8') : '';
  }

  has(name) {
    return existsSync(this.path(name));
  }

  until(name) {
    return waitFor(`the file ${name}`, () => this.has(name));
  }

  policy(policy, name = 'policy.json') {
    return this.write(name, JSON.stringify({ version: '1', ...policy }, null, 2));
  }
}
