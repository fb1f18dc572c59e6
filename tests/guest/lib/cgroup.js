// What a session's cgroup must do, wherever it came from.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertStopped, assertUntouched, reported, textOf } from '../../e2e/lib/result.js';

export const MEMORY = { flags: ['--limit', 'memory=64Mi'] };
/** Shell words that wait until the call has been moved. */
export const MOVED = 'until grep -q -e /call- -e /job- /proc/self/cgroup; do sleep 0.05; done';
export const write = (path, mib) => `dd if=/dev/zero of=${path} bs=1M count=${mib}`;
export const cgroupsLeft = "find /sys/fs/cgroup -name 'forkfence-*' 2>/dev/null";

/** The cores that two busy processes of one call get, by the guest's clock. */
export async function coresUsed(session, tool) {
  const result = await session.run(
    `${MOVED}; cat /proc/uptime; workload burn 1500 >/dev/null & workload burn 1500 >/dev/null; wait; cat /proc/uptime`,
    tool,
  );
  assertUntouched(result);
  const [began, ended] = textOf(result).match(/^\d+\.\d+/gm).map(Number);
  return 3 / (ended - began);
}

export async function assertHalfACore(t, session, tool) {
  const cores = await coresUsed(session, tool);
  t.diagnostic(`${cores.toFixed(3)} cores`);
  assert.ok(Math.abs(cores - 0.5) <= 0.075, `it used ${cores} cores`);
}

/**
 * @param open  opens a session that has a cgroup, from a test and the options of GuestSession
 * @param disk  a directory that the session can write, on a real file system
 */
export function testCgroups(guest, open, disk) {
  const removeAfter = (t, path) => t.after(() => guest().output(`rm -f ${path}`));

  test("a tool's cpus of 0.5 gives its call half a core", async (t) => {
    const session = await open(t, { policy: { tools: { slow: { resources: { cpus: 0.5 } } } } });
    await assertHalfACore(t, session, 'slow');
    assert.match(textOf(await session.run(`${MOVED}; cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cpu.max`)), /^max /);
  });

  test("a session's cpus of 0.5 gives it half a core", async (t) =>
    assertHalfACore(t, await open(t, { policy: { resources: { session: { cpus: 0.5 } } } })));

  test('a file in /dev/shm counts, even if the call ends as soon as it is written', async (t) => {
    const session = await open(t, MEMORY);
    removeAfter(t, '/dev/shm/file*');
    assertUntouched(await session.run(`${MOVED}; ${write('/dev/shm/file1', 48)}`));
    assertStopped(await session.run(`${MOVED}; exec ${write('/dev/shm/file2', 66)}`), 'memory limit of 64MiB');
    assertStopped(await session.run(`${MOVED}; exec ${write('/dev/shm/file3', 500)}`), 'memory limit of 64MiB');
    const size = Number(await guest().output('stat -c %s /dev/shm/file3')) / 2 ** 20;
    assert.ok(size < 160, `it wrote ${size} MiB`);
    assertUntouched(await session.run('rm /dev/shm/file*'));
  });

  test('a memfd counts', async (t) => {
    const session = await open(t, MEMORY);
    const result = await session.run(`${MOVED}; exec workload -u /never memfd 500`);
    assertStopped(result, 'memory');
    assert.ok(reported(result, 'mib') < 160);
  });

  test('page cache does not count', async (t) => {
    const session = await open(t, { flags: ['--limit', 'memory=16Mi'] });
    removeAfter(t, `${disk}/big*`);
    const result = await session.run(`${MOVED}; ${write(`${disk}/big`, 80)} && cp ${disk}/big ${disk}/big2`);
    assertUntouched(result);
    assert.equal(reported(result, 'status'), 0);
  });

  test("a call's cgroup goes with the call, and the session's with the session", async (t) => {
    const session = await open(t, MEMORY);
    assertUntouched(await session.run(MOVED));
    await guest().until("! find /sys/fs/cgroup -name 'call-*' | grep .");
    assertUntouched(await session.run(`${MOVED}; sleep 1000 >/dev/null 2>&1 &`));
    session.gate.kill();
    await guest().until(`! ${cgroupsLeft} | grep .`);
  });
}
