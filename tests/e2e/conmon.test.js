// The jobs of Podman's containers, with a shell that has conmon's name and arguments as a stand-in.
import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { test } from 'node:test';
import { Daemon, NOBODY, Process, STRANGER, Scratch, reported, workloadArgv } from './lib/index.js';

const CONTAINER = 'a'.repeat(64);
const EXEC = 'b'.repeat(64);

/** Runs the workload under the stand-in, in a session of its own. */
function monitored(daemon, uid, id, limit, mode, options) {
  const scratch = new Scratch(uid);
  const [program, ...args] = workloadArgv(mode, scratch, options);
  copyFileSync('/bin/sh', scratch.path('conmon'));
  const conmon = [scratch.path('conmon'), scratch.write('entry', 'shift 4; "$@"'), '-c', CONTAINER, '-u', id];
  const podman = ['sh', '-c', '"$@"; exit', 'podman', ...conmon, program, ...args];
  return { scratch, ended: daemon.command(['exec', '--limit', limit, '--tool', 'shell', '--', ...podman], { uid }) };
}

for (const [name, uid, id, bounded] of [
  ["an exec is inside its container's budget", NOBODY, EXEC, true],
  ["another user's conmon does not enter a container's budget", STRANGER, EXEC, false],
  ["another user's conmon does not take a container's id", STRANGER, CONTAINER, false],
]) {
  test(name, async (t) => {
    const daemon = await Daemon.open(t);
    const container = monitored(daemon, NOBODY, CONTAINER, 'processes=10', 'idle', { ready: 'up', until: 'done' });
    try {
      const entry = await Process.announced(container.scratch, 'up');
      await daemon.audit.event('sandbox.create');
      const { stdout } = await monitored(daemon, uid, id, 'processes=100', 'fork 30').ended;

      if (bounded) await daemon.audit.event('limit', { level: 'sandbox' });
      else assert.equal(reported(stdout, 'ran'), 30);
      assert.equal(daemon.audit.events('sandbox.create').length, 1);
      assert.ok(entry.alive);
    } finally {
      container.scratch.write('done');
      await container.ended;
    }
  });
}
