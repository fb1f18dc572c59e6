// What all sessions together may use when the ceiling does not say.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';

const MOST_PROCESSES = 28_672;
const MIB = 2 ** 20;

/** The machine's memory, or the least limit on the cgroups of pid 1 if that is less. */
function machineMemory() {
  const cgroups = readFileSync('/proc/1/cgroup', 'utf8');
  const legacy = cgroups.match(/^\d+:memory:(.*)/m)?.[1];
  const [mount, file] = legacy ? ['/sys/fs/cgroup/memory', 'memory.limit_in_bytes'] : ['/sys/fs/cgroup', 'memory.max'];
  let least = totalmem();
  for (let group = legacy ?? cgroups.match(/^0::(.*)/m)[1]; ; group = dirname(group)) {
    const path = join(mount, group, file);
    if (existsSync(path)) least = Math.min(least, Number(readFileSync(path, 'utf8')) || Infinity);
    if (group === '/') return least;
  }
}

async function hostLimits(daemon) {
  const { text } = await (await Dashboard.open(daemon)).request('/metrics');
  const gauge = (name) => Number(text.match(new RegExp(`^forkfence_${name} (\\d+)$`, 'm'))?.[1] ?? Infinity);
  return { processes: gauge('processes_limit'), memory: gauge('memory_limit_bytes') };
}

test('the host has 75% of the memory and 28,672 processes by default, and only the memory can be raised', async (t) => {
  const daemon = await openWatched(t, { policy: {} });
  const memory = Math.floor((machineMemory() * 0.75) / MIB) * MIB;
  assert.deepEqual(await hostLimits(daemon), { processes: MOST_PROCESSES, memory });
  await daemon.reload({ resources: { host: { processes: 'unlimited', memory: 'unlimited' } } });
  assert.deepEqual(await hostLimits(daemon), { processes: MOST_PROCESSES, memory: Infinity });
  await daemon.reload({ resources: { host: { processes: 100, memory: '1GiB' } } });
  assert.deepEqual(await hostLimits(daemon), { processes: 100, memory: 1024 * MIB });
});
