import { existsSync, readFileSync } from 'node:fs';
import { waitFor } from './wait.js';

/** The complete lines of a JSON Lines file, parsed. */
export function readJsonLines(path) {
  const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line));
}

export class Audit {
  constructor(path) {
    this.path = path;
  }

  /** The events so far: all, or those of one kind that have the given field values. */
  events(kind, fields = {}) {
    const wanted = Object.entries(kind ? { event: kind, ...fields } : {});
    return readJsonLines(this.path).filter((event) => wanted.every(([key, value]) => event[key] === value));
  }

  /** Waits for the first such event. */
  event(kind, fields = {}) {
    return waitFor(`${kind} ${JSON.stringify(fields)} in the audit log`, () => this.events(kind, fields)[0]);
  }
}
