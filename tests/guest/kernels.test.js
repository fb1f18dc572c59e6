import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { assertStoppedAt, diskImage } from '../e2e/lib/disk.js';
import {
  GuestSession, assertStopped, assertUntouched, describeKernels, reported, textOf, waitFor,
} from './lib/index.js';

const BOMB_LIMIT = 32;
const PREEMPT = '/sys/kernel/debug/sched/preempt';

// Loading the probe takes seconds under emulation, so one session has a tool for each limit.
const LIMITS = {
  refuse: { processes: 11, on_limit: 'refuse' },
  alone: { processes: 1, on_limit: 'refuse' },
  kill: { processes: 11 },
  threads: { threads: 20, on_limit: 'refuse' },
  memory: { memory: '64Mi' },
  cpu: { cpu_time: '1s' },
  disk: { disk_writes: '2MiB' },
  bomb: { processes: BOMB_LIMIT },
};
const policy = {
  resources: { session: { disk_free: '50%' } },
  tools: Object.fromEntries(Object.entries(LIMITS).map(([tool, resources]) => [tool, { resources }])),
};

function assertBetween(value, least, most) {
  assert.ok(value >= least && value <= most, `${value} is not between ${least} and ${most}`);
}

describeKernels((guest, { version, arm64, mechanism, env }) => {
  const refuses = mechanism === 'fmod_ret';
  // Debian builds its arm64 kernels with only voluntary preemption.
  const canPreempt = !arm64;
  const open = (t, options) => GuestSession.open(t, guest(), { policy, env, ...options });
  const noneLeft = (name) => guest().until(`! pidof ${name}`, { timeout: 10_000 });

  // Under emulation, a change of mode can take minutes while another CPU is busy.
  async function preemptFully(t) {
    await guest().output(`test -e ${PREEMPT} || mount -t debugfs debug /sys/kernel/debug`);
    const [, usual] = (await guest().output(['cat', PREEMPT])).match(/\((\w+)\)/);
    t.after(() => guest().write(PREEMPT, usual));
    await guest().write(PREEMPT, 'full');
    assert.match(await guest().output(['cat', PREEMPT]), /\(full\)/);
  }

  describe('in a running session', () => {
    let session;
    before(async () => (session = await open(null)));
    after(() => session?.close());

    test(`the mechanism is ${mechanism}`, async () => {
      assert.equal(await guest().output('uname -m'), arm64 ? 'aarch64\n' : 'x86_64\n');
      assert.ok((await guest().output('uname -r')).startsWith(`${version}.`));
      assert.equal((await session.event('session.start')).mechanism, mechanism);
      assert.doesNotMatch(session.gate.output.stderr, /until its first system call ends/);
    });

    test('bytes written are limited, less those that are deleted, and the floor catches fallocate', async () => {
      for (const way of ['write', 'direct'])
        assertStoppedAt(await session.run(`exec writer ${way} 8 /disk/${way}`, 'disk'), 'disk_writes', `/disk/${way}`);
      assertUntouched(await session.run('for i in 1 2 3; do writer write 1 /disk/$i && rm /disk/$i; done', 'disk'));
      assertStoppedAt(await session.run('exec writer fallocate 70 /disk/big', 'disk'), 'disk_free', '/disk/big');
    });

    test('exactly 10 of 50 children run code', async () => {
      for (let round = 0; round < 3; round++) {
        const result = await session.run('exec workload fork 50', 'refuse');
        assert.deepEqual([reported(result, 'ran'), reported(result, 'forked')], [10, refuses ? 10 : 50]);
      }
    });

    test(`exactly 10 run when four threads fork at once${refuses ? ', and the rest get EAGAIN' : ''}`, async (t) => {
      const skips = async () => reported(await guest().output(['forker', 'skips', 'refuse_fork']), 'skips');
      for (let round = 0; round < 3; round++) {
        const earlier = await skips();
        const result = await session.run('exec forker parallel 4', 'refuse');
        const [ran, eagain, killed] = ['ran', 'eagain', 'killed'].map((name) => reported(result, name));
        if (refuses && version === '7') {
          // This kernel is always preemptible. A fork for which it skips the hook is not refused, and its child is killed.
          const skipped = (await skips()) - earlier;
          t.diagnostic(`${skipped} skipped, ${killed} killed`);
          assert.deepEqual([ran, eagain], [10, 190 - killed]);
          assert.ok(killed <= skipped, `${killed} forks were not refused, but the kernel skipped only ${skipped}`);
        } else {
          assert.deepEqual([ran, eagain, killed], refuses ? [10, 190, 0] : [10, 0, 190]);
        }
      }
    });

    test('a surplus child of vfork runs no code', async () => {
      assert.equal(reported(await session.run('exec forker vfork 50', 'refuse'), 'ran'), 50);
      assert.equal(reported(await session.run('exec forker vfork 50', 'alone'), 'ran'), 0);
    });

    if (refuses && canPreempt) {
      test('exactly 10 run on a fully preemptible kernel, where racing forks skip the hook', async (t) => {
        await preemptFully(t);
        for (let round = 0; round < 10; round++) {
          const result = await session.run('exec forker parallel 30', 'refuse');
          assert.equal(reported(result, 'ran'), 10, textOf(result));
        }
      });
    }

    test('while task storage is busy, limits are exact, sleepers are killed, and every call ends', async (t) => {
      const earlier = (await session.events('call.start')).length;
      const ended = async () => (await session.events('call.end')).length === earlier + 15;
      if (canPreempt) await preemptFully(t);
      const occupier = guest().spawn(['forker', 'occupy', '300']);
      try {
        await waitFor('task storage to be busy', () => occupier.output.stdout, 60_000);
        for (let round = 0; round < 5; round++) {
          assertUntouched(await session.run('exec workload fork 10', 'kill'));
          assertUntouched(await session.run('exec workload threads 19', 'threads'));
          assertStopped(await session.run('exec workload -u /never fork 11', 'kill'), '11 processes');
          await noneLeft('workload');
        }
        await waitFor('every call to end', ended, 60_000);
      } finally {
        occupier.kill();
        await guest().within('the occupier to exit', occupier.closed);
      }
    });

    test('a call may use its last process, and is stopped at one more', async () => {
      assertUntouched(await session.run('exec workload fork 10', 'kill'));
      assertStopped(await session.run('exec workload -u /never fork 11', 'kill'), '11 processes');
      await noneLeft('workload');
    });

    test('a fork that fails after its admission gives its slot back', async () => {
      const result = await session.run('exec forker failing 8', 'refuse');
      assert.deepEqual([reported(result, 'efault'), reported(result, 'ran')], [8, 10]);
    });

    test(`a surplus thread ${refuses ? 'is refused' : 'stops its call'}`, async () => {
      assertUntouched(await session.run('exec workload threads 19', 'threads'));
      const result = await session.run('exec workload threads 50', 'threads');
      if (refuses) assert.equal(reported(result, 'ran'), 19);
      else assertStopped(result, 'threads');
    });

    for (const mode of ['allocate 300', 'populate 300', 'allocators 4 40', 'segment 2 300']) {
      test(`memory stops "${mode}"`, async () => {
        const result = await session.run(`exec workload -u /never ${mode}`, 'memory');
        assertStopped(result, 'memory');
        // Huge pages come 2 MiB at a time.
        if (mode === 'allocate 300') assertBetween(reported(result, 'mib'), 60, 64);
      });
    }

    test('memory spares what fits, and counts inherited pages once', async () => {
      assertUntouched(await session.run('exec workload allocate 60', 'memory'));
      assertUntouched(await session.run('exec workload inherit 4 40', 'memory'));
    });

    test('cpu_time stops a call that spins', async () => {
      assertUntouched(await session.run('exec workload burn 300', 'cpu'));
      const result = await session.run('exec workload burn 15000', 'cpu');
      assertStopped(result, 'cpu_time');
      assertBetween(reported(result, 'cpu_ms'), 700, 2000);
    });

    test('a fork bomb is gone within a second of its limit, 20 times, while another session answers', async (t) => {
      const neighbour = await open(t);
      const fifo = session.path('bomb');
      const times = [];
      await guest().output(['mkfifo', fifo]);
      for (let round = 0; round < 20; round++) {
        const [watched, bombed, answer] = await Promise.all([
          guest().output(['forker', 'watch', fifo, String(BOMB_LIMIT)]),
          session.run(`exec forker bomb ${fifo}`, 'bomb'),
          neighbour.run(`echo round=${round}`),
        ]);
        assertStopped(bombed, `${BOMB_LIMIT} processes`);
        assertUntouched(answer);
        assert.equal(reported(answer, 'round'), round);
        times.push(reported(watched, 'ms'));
      }
      t.diagnostic(`gone after ${times.join(' ')} ms`);
      assert.deepEqual(times.filter((ms) => !(ms < 1000)), []);
      await noneLeft('forker');
    });

    test("the shell's fork bomb is stopped", async () => {
      assertStopped(await session.run('b() { b | b & }; b; sleep 60', 'bomb'), `${BOMB_LIMIT} processes`);
    });

    test('pids that wrap around kill no bystander', async (t) => {
      const usual = await guest().output('cat /proc/sys/kernel/pid_max');
      t.after(() => guest().write('/proc/sys/kernel/pid_max', usual));
      // The kernel wraps around to 300.
      await guest().write('/proc/sys/kernel/pid_max', '420');
      const bystander = guest().spawn(['forker', 'bystand', session.path('enough')]);
      const wrapped = async () => {
        assertStopped(await session.run('workload serial 10; exec workload -u /never fork 50', 'kill'), 'processes');
        return reported(bystander.output.stdout, 'wraps') >= 10;
      };
      await waitFor('ten wraps', wrapped, 120_000).finally(() => guest().write(session.path('enough'), ''));
      const { status, stdout } = await guest().within('the bystander', bystander.closed);
      assert.deepEqual([status, reported(stdout, 'killed')], [0, 0]);
    });
  });

  test('the end of a session kills what escaped, and spares a process that took over a pid', async (t) => {
    const session = await open(t);
    const escaped = session.path('escaped');
    const pid = reported(await session.run(`workload -r ${escaped} escape; workload hop; echo pid=$$`), 'pid');
    await guest().until(`kill -0 $(cat ${escaped})`);
    await guest().until(`echo ${pid - 1} >/proc/sys/kernel/ns_last_pid; sleep 600 >&- 2>&- &
      test $! = ${pid} || ! kill $!`);
    await session.close();
    await noneLeft('workload');
    await guest().output(`grep -q '^State:.S' /proc/${pid}/status && kill ${pid}`);
  });

  test('inside a pid namespace, limits hold and events show its pids', async (t) => {
    const session = await open(t, { prefix: ['unshare', '--pid', '--fork', '--mount-proc'] });
    const result = await session.run('echo pid=$$; exec workload fork 50', 'refuse');
    assert.equal(reported(result, 'ran'), 10, textOf(result));
    assertStopped(await session.run('exec workload -u /never fork 50', 'kill'), '11 processes');
    await session.close();
    assert.ok((await session.events('process.exec')).some(({ pid }) => pid === reported(result, 'pid')));
  });

  // One kernel from before 6.9, which would deadlock with trampolines, and one from after.
  if (refuses && !arm64 && version !== '7') {
    const safe = version === '6.1' ? 'sys_exit' : mechanism;

    test(`a pid namespace whose pid 1 is killed ends, with ${safe}`, async (t) => {
      const unshare = ['unshare', '--pid', '--fork', '--mount-proc'];
      const session = await open(t, { prefix: unshare });
      assert.equal((await session.event('session.start')).mechanism, safe);
      const init = (await guest().output(`cat /proc/${await session.gate.started}/task/*/children`)).trim();
      await guest().output(['kill', '-KILL', init]);
      await guest().until(`! test -e /proc/${init}`);
      assert.equal(JSON.parse(await guest().output([...unshare, 'forkfence', 'doctor', '--json'])).mechanism, safe);
    });
  }

  test("under an agent, limits follow the program that a command execs", async () => {
    const tools = { big: { resources: { processes: 60 } }, small: { resources: { processes: 4 } } };
    await guest().write('/tmp/agent.json', JSON.stringify({ resources: { call: { processes: 11 } }, tools }));
    const script = `for name in big small; do ln -sf $(which workload) /tmp/$name; done
      sh -c 'true; /tmp/big fork 50; true'; sh -c '/tmp/small -u /never fork 6'
      sh -c 'workload -u /never fork 50; echo big' >/dev/null; exit 0`;
    const { stdout, stderr } = await guest().run(['forkfence', 'agent', '--policy', '/tmp/agent.json', '--', 'sh', '-c', script], { env });
    assert.match(stdout, /^ran=50$/m, stderr);
    assert.deepEqual(stderr.match(/stopped .*? processes/g), [
      'stopped small: it reached its limit of 4 processes', 'stopped workload: it reached its limit of 11 processes',
    ]);
  });

  if (!env) {
    test('attach lists a server, stops its runaway, and names the call that it was waiting for', async (t) => {
      const server = guest().spawn(['shell-server']);
      const pid = await server.started;
      const call = (id, name, command) =>
        server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params: { name, arguments: { command } } })}\n`);
      t.after(() => server.kill());
      // A workload would stop by itself before a slow guest has loaded the probe.
      call(1, 'early', 'for i in $(seq 20); do sleep 600 & done; echo >/tmp/early; wait');
      await guest().until('test -s /tmp/early');
      const [first] = JSON.parse(await guest().output(['forkfence', 'attach', '--json'])).candidates;
      assert.deepEqual([first.pid, first.processes], [pid, 22]);

      const tap = guest().spawn(['forkfence', 'attach', '--json', '--enforce', '--limit', 'processes=10', `${pid}`]);
      const event = (kind) => waitFor(kind, () =>
        tap.output.stdout.split('\n').slice(0, -1).map(JSON.parse).find(({ event }) => event === kind), 60_000)
        .catch(() => assert.fail(`no ${kind}: ${tap.output.stderr}${tap.output.stdout}`));
      t.after(() => tap.kill());
      assert.equal((await event('limit')).action, 'kill');
      await noneLeft('sleep');
      call(2, 'named', 'exec workload fork 2');
      assert.equal((await event('process.exec')).tool, 'named');
      tap.kill('SIGINT');
      assert.equal((await guest().within('attach to leave', tap.closed)).status, 0);
      call(3, 'free', 'exec workload fork 30');
      await waitFor('a call with no limit', () => server.output.stdout.includes('ran=30'), 60_000);
    });

    test('doctor proves the mechanisms that this kernel has', async () => {
      const report = JSON.parse(await guest().output(['forkfence', 'doctor', '--json']));
      const works = Object.keys(report.checks).filter((name) => report.checks[name].status === 'ok');
      const backported = (await guest().run('grep -qw bpf_send_signal_task /proc/kallsyms')).status === 0;
      const signalTask = backported ? ['signal_task'] : [];
      assert.equal(report.mechanism, mechanism);
      assert.deepEqual(works, ['btf', 'privilege', ...(refuses ? ['fmod_ret'] : []), ...signalTask, 'sys_exit', 'bpffs', 'cgroup2']);
    });
  }

  test('the kernel has logged no warning', () => assert.doesNotMatch(guest().console, /WARNING:|BUG:|Call Trace/));
}, { disk: diskImage(128) });
