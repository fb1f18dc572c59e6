// The release under test: its source tree, and its program.
import assert from 'node:assert/strict';
import { copyFileSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ROOT, Scratch, runToEnd } from '../../e2e/lib/index.js';

assert.ok(process.env.RELEASE, 'RELEASE must name the built tree of a release: run `make test-compat`');

export const RELEASE_TREE = resolve(ROOT, process.env.RELEASE);
export const readReleased = (path) => readFileSync(join(RELEASE_TREE, path), 'utf8');

/** A copy of a program that every user can run. */
export function publish(program) {
  const copy = new Scratch().path('forkfence');
  copyFileSync(program, copy);
  return copy;
}

export const RELEASED = publish(join(RELEASE_TREE, 'build/forkfence'));

/** Runs a command that must succeed, and gives its stdout. */
export async function output(program, ...args) {
  const { status, stdout, stderr } = await runToEnd([program, ...args]);
  assert.equal(status, 0, `${args.join(' ')}: ${stderr}`);
  return stdout;
}

/** The first group of each match. */
export const captures = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

/** The items of `wanted` that `present` lacks. */
export const missing = (wanted, present) => [...new Set(wanted)].filter((item) => !present.includes(item));

export const parseLines = (text) => text.split('\n').slice(0, -1).map((line) => JSON.parse(line));

/** A policy for the mock cloud's server. `more` has further keys for its kind of sandbox. */
export const cloudPolicy = (more) => ({
  sandboxes: {
    vm: {
      create: { tool: 'cloud_sandbox_create', id: 'result.id' },
      destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' },
      ...more,
    },
  },
});
