// The libraries that forkfence loads only when it needs them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Daemon, FORKFENCE, ROOT, Scratch, forkfence } from './lib/index.js';

const libraries = (...flags) =>
  execFileSync(join(ROOT, 'scripts/libraries'), [...flags, FORKFENCE], { encoding: 'utf8' }).trim().split('\n');

test('a gate and its daemon load neither OpenSSL nor libcurl', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.rawSession();
  for (const { pid } of [daemon.process, session.gate]) {
    const maps = readFileSync(`/proc/${pid}/maps`, 'utf8');
    assert.match(maps, /libevent_core/);
    assert.doesNotMatch(maps, /libssl|libcrypto|libcurl/);
  }
});

test('the list for packages and images has them, and what they need', () => {
  for (const name of ['libcurl', 'libssl', 'libevent_openssl', 'libsystemd'])
    assert.ok(libraries('--deferred').some((soname) => soname.startsWith(name)), name);
  for (const name of ['libcurl', 'libssl', 'libcrypto', 'libevent_openssl', 'libsystemd', 'libbpf'])
    assert.ok(libraries().some((path) => path.includes(`/${name}`)), name);
});

test('one that does not load is named, before anything starts', async () => {
  const scratch = new Scratch();
  const soname = libraries('--deferred').find((name) => name.startsWith('libssl'));
  scratch.write(soname, 'damaged');
  const env = { ...process.env, LD_LIBRARY_PATH: scratch.directory };
  const { status, stderr } = await forkfence(['run', '--upstream', 'https://localhost/mcp', '--upstream-ca', scratch.path('none')], { env });
  assert.equal(status, 2);
  assert.match(stderr, new RegExp(`cannot load a library that this needs: .*${soname}`));
});
