import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { FORKFENCE, ROOT, Scratch, runToEnd } from './lib/index.js';

const make = (...args) => runToEnd(['make', '-C', ROOT, ...args], { env: { ...process.env, MAKEFLAGS: '' } });

test('install and uninstall honour PREFIX and DESTDIR', async () => {
  const scratch = new Scratch();
  const prefix = scratch.path('staging area/opt/fence');
  // -o keeps root from rebuilding anything in a user's checkout.
  const flags = ['-o', 'all', `BUILD=${dirname(FORKFENCE)}`, 'PREFIX=/opt/fence', `DESTDIR=${scratch.path('staging area')}`];

  assert.equal((await make('install', ...flags)).status, 0);
  assert.match((await runToEnd([join(prefix, 'bin/forkfence'), '--version'])).stdout, /^forkfence /);
  assert.deepEqual(readdirSync(join(prefix, 'share/forkfence/policies')), readdirSync(join(ROOT, 'policies')));

  assert.equal((await make('uninstall', ...flags)).status, 0);
  assert.deepEqual(readdirSync(prefix, { recursive: true }).sort(), ['bin', 'share']);
});

test('make points to scripts/setup when a library is missing', async () => {
  const result = await make(`BUILD=${new Scratch().path('build')}`, 'LIBRARIES=no-such-library');
  assert.notEqual(result.status, 0);
  assert.match(result.stderr, /run scripts\/setup/);
});
