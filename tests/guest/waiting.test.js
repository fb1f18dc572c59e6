// `on_limit: wait` where calls have cgroups, and are frozen in place of being stopped.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { before, test } from 'node:test';
import { FORKFENCE } from '../e2e/lib/index.js';
import { WAITED, assertFinished } from '../e2e/lib/waiting.js';
import { MOVED, cgroupsLeft } from './lib/cgroup.js';
import { GuestSession, describeGuest, notesOf, textOf } from './lib/index.js';

const OURS = '/sys/fs/cgroup/ours';
const FROZEN = `grep -l '^frozen 1' ${OURS}/*/*/cgroup.events`;
const path = (...argv) => execFileSync(argv[0], argv.slice(1), { encoding: 'utf8' }).trim();
const programs = [FORKFENCE, path('gcc', '-print-prog-name=cc1'), path('sh', '-c', 'command -v make')];

// Each compiler takes about 16 MiB.
const MAKEFILE = 'all: a.s b.s\na.s b.s: /tmp/table.c\n\tcc1 -quiet -fpreprocessed $< -o $@\n';
const TABLE = `int table[] = {${Array.from({ length: 50_000 }, (_, n) => n)}};\n`;
const BUILD = 'cd "$(mktemp -d)" && make -s -j2 -f /tmp/Makefile && tail -qn1 a.s b.s | wc -l';

describeGuest('waiting, with cgroups', { programs }, (guest) => {
  let daemon;
  const open = (t, uid) => GuestSession.open(t, guest(), { audit: false, uid });
  const events = async (kind) =>
    (await guest().output('cat /tmp/log')).split('\n').slice(0, -1).map((line) => JSON.parse(line)).filter(({ event }) => event === kind);

  async function startDaemon(host, call) {
    // On SIGTERM it first removes the cgroups of the sessions that have just ended.
    daemon?.kill('SIGTERM');
    await daemon?.exited;
    await guest().write('/tmp/ceiling.json', JSON.stringify({ version: '1', resources: { host, call } }));
    daemon = guest().spawn(`exec forkfence daemon --cgroup ${OURS} --policy /tmp/ceiling.json --state /tmp/state --audit /tmp/log 2>/tmp/said`);
    await guest().until("forkfence ps --json | grep -q sessions && grep -q 'forkfence: ready' /tmp/said");
  }

  async function buildEight(t) {
    const sessions = [await open(t, 1000), await open(t, 1001)];
    return Promise.all(Array.from({ length: 8 }, (_, n) => sessions[n % 2].run(`${BUILD} # build-number-${n}`)));
  }

  before(async () => {
    await guest().output(`echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control && mkdir ${OURS}`);
    await guest().write('/tmp/Makefile', MAKEFILE);
    await guest().write('/tmp/table.c', TABLE);
  });

  test('with kill, eight parallel builds of two users lose calls', async (t) => {
    await startDaemon({ memory: '112MiB' }, { memory: '44MiB' });
    assert.ok((await buildEight(t)).flatMap(notesOf).some((note) => note.includes('the host reached its memory limit')));
  });

  test('with wait, they all finish', async (t) => {
    await startDaemon({ memory: '112MiB', on_limit: 'wait', max_wait: '10m' }, { memory: '44MiB' });
    const stops = (await events('limit')).length;
    const results = await buildEight(t);
    for (const result of results) {
      assertFinished(result);
      assert.match(textOf(result), /^2$/m);
    }
    assert.ok(results.flatMap(notesOf).some((note) => WAITED.test(note)));
    assert.equal((await events('limit')).length, stops);
  });

  /** A small first call, and a second that grows slowly until it is frozen. */
  async function freezeSecond(t, name) {
    const session = await open(t, 1000);
    const first = session.run(`until [ -e /tmp/${name} ]; do sleep 0.1; done; : /tmp/${name}.first`);
    await guest().until(`ls -d ${OURS}/*/call-1`);
    const grow = `for i in $(seq 40); do workload -r /tmp/${name}.$i -u /tmp/${name} allocate 1 >/dev/null & until [ -s /tmp/${name}.$i ]; do sleep 0.02; done; done`;
    const second = session.run(`${MOVED}; ${grow}; wait`);
    await guest().until(FROZEN);
    return { session, calls: [first, second] };
  }

  test('a call is frozen, with no signal that a shell could notice, and thawed when there is room', async (t) => {
    await startDaemon({ memory: '512MiB', on_limit: 'wait' }, { memory: '500MiB' });
    const { calls } = await freezeSecond(t, 'room');
    assert.equal(await guest().output("cat /proc/[0-9]*/stat 2>/dev/null | grep ') T ' || true"), '');
    assert.match(await guest().output('forkfence ps --json'), /"waiting":\s*"paused"/);
    await guest().write('/tmp/room', '');
    (await Promise.all(calls)).forEach(assertFinished);
  });

  test('nothing stays frozen when the daemon is killed', async (t) => {
    const { session, calls } = await freezeSecond(t, 'killed');
    daemon.kill();
    await guest().until(`! ${FROZEN}`);
    await guest().write('/tmp/killed', '');
    await startDaemon({}, {});
    (await Promise.all(calls)).forEach(assertFinished);
    await session.close();
    await guest().until(`! ${cgroupsLeft} | grep .`);
  });
});
