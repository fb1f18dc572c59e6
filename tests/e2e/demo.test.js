import assert from 'node:assert/strict';
import { chmodSync, cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { FORKFENCE, ROOT, Scratch, runToEnd, shellQuote } from './lib/index.js';

/** Runs the demo in a copy of the project that has the demo's own npm packages, and none of the tests'. */
function demo(env) {
  const copy = new Scratch();
  for (const path of ['package.json', 'scripts/demo', 'tests/e2e/lib', 'policies'])
    cpSync(join(ROOT, path), copy.path(path), { recursive: true, filter: (source) => !source.endsWith('/node_modules') });
  symlinkSync(join(ROOT, 'scripts/demo/node_modules'), copy.path('scripts/demo/node_modules'));
  return runToEnd([process.execPath, copy.path('scripts/demo/run.js')], { env: { ...process.env, FORKFENCE, ...env } });
}

test('the demo shows a rate limit, a fork storm, a memory hog and a clean-up', async () => {
  const { status, stdout, stderr } = await demo();
  assert.equal(status, 0, stdout + stderr);
  for (const shown of [/forkfence: .*rate limit/, /forkfence: .*32 processes/, /forkfence: .*memory/, /is gone/])
    assert.match(stdout, shown);
});

test('the demo fails when a limit does not act', async () => {
  // Raises the rate limit in the file that follows `run --policy`.
  const script = `#!/bin/sh\nsed -i s,3/minute,9/minute, "$3"\nexec ${shellQuote([FORKFENCE])} "$@"\n`;
  const lenient = new Scratch().write('lenient', script);
  chmodSync(lenient, 0o755);
  const { status, stdout } = await demo({ FORKFENCE: lenient });
  assert.equal(status, 1);
  assert.match(stdout, /saw 4 of the 4 commands start\n +FAILED/);
  assert.match(stdout, /^3 of 4 happened/m);
});
