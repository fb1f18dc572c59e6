import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { FORKFENCE, ROOT, Scratch, runToEnd, shellQuote } from './lib/index.js';

const DEMO = [process.execPath, join(ROOT, 'scripts/demo/run.js')];
const demo = (env) => runToEnd(DEMO, { env: { ...process.env, ...env } });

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
