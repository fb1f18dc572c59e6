// Older kernels keep other counters, and release an address space before the tracepoint of its exit.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FORKFENCE, NOBODY } from '../e2e/lib/index.js';
import { GuestSession, assertStopped, assertUntouched, describeGuest } from './lib/index.js';

for (const kernel of ['6.1', '6.12']) {
  describeGuest(`memory and CPU time on Linux ${kernel}`, { kernel, programs: [FORKFENCE, '/usr/bin/setpriv'] }, (guest) => {
    const open = (t) => GuestSession.open(t, guest(), { flags: ['--limit', 'memory=64Mi'] });

    test('shared pages count once', async (t) => {
      const session = await open(t);
      assertUntouched(await session.run('exec workload alias 3 48'));
      assertStopped(await session.run('exec workload -u /never alias 3 80'), 'memory');
    });

    test('copies count after the main thread has exited', async (t) => {
      const session = await open(t);
      assertStopped(await session.run('exec workload -u /never headless 2 32'), 'memory');
      assertUntouched(await session.run('exec workload headless 2 12'));
    });

    test('children keep the pages that they share with a parent that has left, and no others', async (t) => {
      const session = await open(t);
      const after = (mode) =>
        session.run(`workload -u /tmp/${mode} ${mode} 2 40 >/dev/null 2>&1; workload allocate 40; : >/tmp/${mode}`);
      assertStopped(await after('bequeath'), 'memory');
      assertStopped(await after('lend'), 'memory');
      assertUntouched(await after('shedding-helpers'));
    });

    // Newer kernels let CAP_PERFMON read any process.
    test('a daemon without CAP_SYS_PTRACE says what it misses, and counts a quarter of the shared pages', async (t) => {
      const daemon = guest().spawn([
        ...['/usr/local/bin/setpriv', '--bounding-set=-sys_ptrace'],
        ...'forkfence daemon --socket /tmp/socket --state /tmp/state --audit /tmp/log'.split(' '),
      ]);
      t.after(() => (daemon.kill('SIGTERM'), daemon.exited));
      await guest().until('test -e /tmp/socket');
      const exec = (words) =>
        guest().run(`exec forkfence exec --socket /tmp/socket --limit memory=16Mi --tool t -- workload ${words}`, { uid: NOBODY });
      const warnings = ({ stderr }) => stderr.match(/memory limit may miss shared .* give the daemon CAP_SYS_PTRACE/g) ?? [];

      const small = await exec('alias 1 12');
      assert.deepEqual([small.status, warnings(small).length], [0, 0], small.stderr);
      const hog = await exec('-u /never alias 1 80');
      assert.match(hog.stderr, /memory limit of 16MiB/);
      assert.equal(warnings(hog).length, 1, hog.stderr);
    });

    test('ps shows the CPU time of a running call', async (t) => {
      const session = await open(t);
      const result = session.run('exec workload -r /tmp/burnt -u /tmp/done burn 300');
      await guest().until('test -s /tmp/burnt');
      const [{ calls }] = JSON.parse(await guest().output('forkfence ps --json')).sessions;
      assert.ok(calls[0].usage.cpu_ms >= 300, `it showed ${calls[0].usage.cpu_ms} ms`);
      await guest().write('/tmp/done', '');
      assertUntouched(await result);
    });
  });
}
