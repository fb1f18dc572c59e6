// Cgroups below a directory that is given with --cgroup.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { before, test } from 'node:test';
import { Scratch } from '../e2e/lib/index.js';
import { MEMORY, MOVED, cgroupsLeft, testCgroups, write } from './lib/cgroup.js';
import { GuestSession, assertStopped, assertUntouched, describeGuest, notesOf, textOf } from './lib/index.js';

const ROOT = '/sys/fs/cgroup';
const OURS = `${ROOT}/ours`;
const disk = new Scratch().path('disk');
execFileSync('/usr/sbin/mke2fs', ['-q', '-t', 'ext4', disk, '256M'], { stdio: 'ignore' });

const options = { qemu: ['-drive', `file=${disk},format=raw,if=virtio`] };

describeGuest('cgroups under --cgroup', options, (guest) => {
  let daemon;
  const open = (t, settings) => GuestSession.open(t, guest(), { audit: false, ...settings });
  const startDaemon = () =>
    (daemon = guest().spawn(['forkfence', 'daemon', '--cgroup', OURS, '--state', '/tmp/state', '--audit', '/tmp/log']));
  /** Runs `forkfence exec` with a private daemon, from a new cgroup with one limit. */
  const execUnder = (file, value, rest) =>
    guest().run(`mkdir ${ROOT}/${file}-box; echo ${value} >${ROOT}/${file}-box/${file}; echo $$ >${ROOT}/${file}-box/cgroup.procs;
      exec forkfence exec --cgroup ${OURS} --tool t ${rest}`);

  before(async () => {
    await guest().output(`echo '+cpu +memory +pids' >${ROOT}/cgroup.subtree_control && mkdir ${OURS}`);
    startDaemon();
    await guest().until('test -e /run/forkfence/socket');
  });

  testCgroups(guest, open, '/disk');

  for (const [name, mode] of [
    ['System V segments that are detached', 'sysv'],
    ["shared pages that have left their process's page tables", 'vacate'],
  ]) {
    test(`${name} count`, async (t) => {
      const session = await open(t, MEMORY);
      assertUntouched(await session.run(`${MOVED}; exec workload ${mode} 48`));
      assertStopped(await session.run(`${MOVED}; exec workload -u /never ${mode} 200`), 'memory limit of 64MiB');
    });
  }

  test('shared pages that are mapped three times count once in a cgroup too', async (t) => {
    const session = await open(t, MEMORY);
    assertUntouched(await session.run(`${MOVED}; exec workload alias 3 48`));
    assertStopped(await session.run(`${MOVED}; exec workload -u /never alias 3 80`), 'memory limit of 64MiB');
  });

  test("files that earlier calls left stop the call that adds to them, and no other", async (t) => {
    const session = await open(t, { policy: { resources: { session: { memory: '100MiB' } } } });
    assertUntouched(await session.run(`${MOVED}; ${write('/dev/shm/first', 70)}`));
    assertStopped(await session.run(`${MOVED}; ${write('/dev/shm/second', 50)}`), 'the session reached its memory limit');
    assertUntouched(await session.run(`${MOVED}; workload allocate 20 >/dev/null; rm /dev/shm/first /dev/shm/second`));
  });

  test("under an agent, a listed program has a cgroup with its own cpus", async () => {
    const policy = { resources: { call: { cpus: 1.5 } }, tools: { slow: { resources: { cpus: 0.5 } } } };
    const show = `${MOVED}; until cat ${ROOT}$(cut -d: -f3 /proc/self/cgroup)/cpu.max | grep "^$1 "; do sleep 0.05; done`;
    await guest().write('/tmp/agent.json', JSON.stringify(policy));
    for (const name of ['slow', 'other']) await guest().write(`/tmp/${name}`, `#!/bin/sh\n${show}\n`);
    const script = "chmod +x /tmp/slow /tmp/other; sh -c '/tmp/other 150000; /tmp/slow 50000; /tmp/other 150000'; exit";
    const shown = await guest().output(['forkfence', 'agent', '--policy', '/tmp/agent.json', '--', 'sh', '-c', script]);
    assert.equal(shown, '150000 100000\n50000 100000\n150000 100000\n');
  });

  test("a shared job has its loosest candidate's cpus and memory", async (t) => {
    const resources = (cpus) => ({ resources: { cpus, memory: '64MiB' } });
    const session = await open(t, { policy: { tools: { loose: resources(1.5), strict: resources(0.5) } } });
    const waiting = session.run(`: >/tmp/waiting; until [ -e /tmp/done ]; do sleep 0.1; done`, 'loose');
    await guest().until('test -e /tmp/waiting');
    await guest().write('/tmp/job', `${MOVED}; cat ${ROOT}$(cut -d: -f3 /proc/self/cgroup)/cpu.max; workload -u /never memfd 200`);

    // Too short to be distinctive of its call.
    await guest().output('printf "#!/bin/sh\n. /tmp/job" >/bin/j; chmod +x /bin/j');
    const result = await session.run('j', 'strict');
    assert.match(textOf(result), /^150000 100000$/m);
    assert.match(notesOf(result).join(), /overlapping calls.*64MiB/);
    await guest().write('/tmp/done', '');
    assert.ok(!(await waiting).isError);
  });

  test('children that were forked before the move are collected', async (t) => {
    const session = await open(t, MEMORY);
    assertUntouched(await session.run(`for i in 1 2 3 4 5 6 7 8; do (${MOVED}) & done; wait`));
  });

  test('a process is not taken out of a cgroup that limits its memory', async () => {
    const stayed = await execUnder('memory.max', '500M', '-- cat /proc/self/cgroup');
    assert.equal(stayed.stdout, '0::/memory.max-box\n');
    assert.match(stayed.stderr, /no cgroup.*would lift its memory.max/);

    const refused = await execUnder('memory.max', '500M', '--limit cpus=1 -- echo ran');
    assert.deepEqual([refused.status, refused.stdout], [2, '']);
    assert.match(refused.stderr, /cannot enforce cpus.*would lift its memory.max/);
  });

  test('pids.max is carried over, and exec starts in the cgroup of its call', async () => {
    const { stdout } = await execUnder('pids.max', 77, `-- sh -c 'cat /proc/self/cgroup ${OURS}/forkfence-*/pids.max'`);
    assert.match(stdout, /^0::\/ours\/forkfence-\w+\/call-1\n77\n$/);
    assert.equal(await guest().output(cgroupsLeft), '');
  });

  test('a restarted daemon finds the cgroups again', async (t) => {
    const session = await open(t, { ...MEMORY, uid: 1000 });
    const result = session.run(`${MOVED}; : >/tmp/moved; until [ -e /tmp/go ]; do sleep 0.1; done; workload -u /never memfd 200`);
    await guest().until('test -e /tmp/moved');
    daemon.kill();
    await daemon.exited;
    startDaemon();

    await guest().write('/tmp/go', '');
    assertStopped(await result, 'memory');
    await session.close();
    await guest().until(`! ${cgroupsLeft} | grep .`);
  });

  test("a daemon that starts alone removes sessions' empty cgroups, and no other", async () => {
    const tree = async () => (await guest().output(`cd ${OURS} && find . -mindepth 1 -type d | sort`)).trim().split('\n');
    const kept = ['./forkfence-busy', './forkfence-busy/call-1', './forkfence-busy/server', './theirs'];
    await guest().output(`cd ${OURS} && mkdir ${kept.join(' ')} forkfence-left forkfence-left/server`);
    const busy = guest().spawn(`echo $$ >${OURS}/forkfence-busy/server/cgroup.procs; exec sleep 1000`);
    await guest().until(`grep . ${OURS}/forkfence-busy/server/cgroup.procs`);

    await guest().output(['forkfence', 'exec', '--cgroup', OURS, '--tool', 't', '--', 'true']);
    await guest().until('! pidof forkfenced');
    assert.ok((await tree()).includes('./forkfence-left/server'));
    daemon.kill();
    await daemon.exited;
    startDaemon();
    await guest().until('forkfence ps --socket /run/forkfence/socket');
    assert.deepEqual(await tree(), kept);
    busy.kill();
  });
});
