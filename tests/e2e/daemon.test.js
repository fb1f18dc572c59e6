import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { test } from 'node:test';
import {
  Daemon, FORKFENCE, LOADED, NOBODY, Process, STRANGER, Scratch, asUser, assertStopped, assertUntouched, callLimits,
  forkfence, reported, runToEnd, waitFor, workloadArgv,
} from './lib/index.js';

const exec = (...flags) => ['exec', ...flags, '--tool', 'work', '--'];

test('a user with no privilege gets limits from the daemon', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 10 }) });

  assertUntouched(await session.work('fork 9'));
  assertStopped(await session.work('fork 50', { until: 'never' }), 'processes');
  assert.equal((await daemon.audit.event('session.start')).uid, NOBODY);
});

test('under sudo the daemon sees the user who called sudo', async (t) => {
  const daemon = await Daemon.open(t);
  const env = { ...process.env, SUDO_UID: `${STRANGER}`, SUDO_GID: `${STRANGER}` };
  const { stdout } = await daemon.command([...exec(), 'id', '-u'], { env });

  assert.equal(stdout, `${STRANGER}\n`);
  assert.equal((await daemon.audit.event('session.start')).uid, STRANGER);
});

test('a --socket that cannot be reached is an error, and nothing runs', async () => {
  const scratch = new Scratch();
  const { status, stderr } = await forkfence([...exec('--socket', scratch.path('none')), 'touch', scratch.path('ran')]);

  assert.equal(status, 2);
  assert.match(stderr, /cannot reach a daemon at .*none: No such file/);
  assert.ok(!scratch.has('ran'));
});

test('the options of a private daemon cannot go with --socket', async () => {
  const scratch = new Scratch();
  for (const flags of [['--audit', scratch.path('log')], ['--state', scratch.path('state')], ['--no-probe']]) {
    const { status, stderr } = await forkfence([...exec('--socket', scratch.path('none'), ...flags), 'true']);
    assert.equal(status, 2);
    assert.match(stderr, new RegExp(`${flags[0]} .* cannot go with --socket`));
  }
});

test('a private daemon with no privilege says how to get some', async () => {
  const scratch = new Scratch(NOBODY);
  const argv = [FORKFENCE, ...exec('--state', scratch.path('state')), 'true'];
  const { status, stderr } = await runToEnd(asUser(NOBODY, argv));

  assert.equal(status, 2);
  assert.match(stderr, /^forkfence: .*sudo.*\n$/);
  assert.match(stderr, /daemon/);
});

test("each user's sessions are bounded, and others are not affected", async (t) => {
  const daemon = await Daemon.open(t, { flags: ['--max-sessions', '2'] });
  const first = await daemon.session({ uid: NOBODY });
  await daemon.session({ uid: NOBODY });
  const tryOne = (uid) => daemon.command([...exec(), 'true'], { uid });
  const refused = await tryOne(NOBODY);

  assert.equal(refused.status, 2);
  assert.match(refused.stderr, /2 sessions/);
  assert.equal((await tryOne(STRANGER)).status, 0);
  await first.close();
  assert.equal((await tryOne(NOBODY)).status, 0);
});

test("each user's connections are bounded, and others are not affected", async (t) => {
  const daemon = await Daemon.open(t, { flags: ['--max-sessions', '2'] });
  let closed = 0;
  process.seteuid(NOBODY);
  const sockets = Array.from({ length: 300 }, () => connect(daemon.socket));
  process.seteuid(0);
  try {
    for (const socket of sockets) socket.on('error', () => {}).on('close', () => closed++).resume();
    await waitFor('most connections to be turned away', () => closed >= 200);
    assert.equal((await daemon.command([...exec(), 'true'], { uid: STRANGER })).status, 0);
  } finally {
    for (const socket of sockets) socket.destroy();
  }
});

test('the daemon drops the capabilities that it does not need', async (t) => {
  const daemon = await Daemon.open(t);
  const status = readFileSync(`/proc/${daemon.process.pid}/status`, 'utf8');
  const unneeded = { NET_BIND_SERVICE: 10n, NET_RAW: 13n, SYS_MODULE: 16n, SYS_RAWIO: 17n, SYS_BOOT: 22n, MKNOD: 27n };

  for (const set of ['CapEff', 'CapPrm']) {
    const held = BigInt(`0x${status.match(new RegExp(`${set}:\\s+(\\w+)`))[1]}`);
    assert.deepEqual(Object.keys(unneeded).filter((name) => (held >> unneeded[name]) & 1n), []);
  }
});

test('a fence inside a fence stays under the outer limits', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 12 }) });
  const inner = (command, argv) => [FORKFENCE, ...command, '--socket', daemon.socket, '--limit', 'processes=500', '--', ...argv];

  assert.equal(reported(await session.launch(inner(['exec', '--tool', 'work'], workloadArgv('fork 5'))), 'ran'), 5);
  for (const command of [['exec', '--tool', 'work'], ['run']]) {
    const result = await session.launch(inner(command, workloadArgv('fork 50', session.scratch, { until: 'never' })));
    assertStopped(result, 'limit of 12 processes');
  }
});

test('a session ends with its gate, and the daemon goes on', async (t) => {
  const daemon = await Daemon.open(t);
  const [doomed, other] = [await daemon.session({ uid: NOBODY }), await daemon.session({ uid: NOBODY })];
  await doomed.background('escape', { ready: 'job' });
  const job = await Process.announced(doomed.scratch, 'job');

  doomed.gate.kill();
  await job.gone();
  assertUntouched(await other.work('fork 3'));
});

test('a clean stop leaves no program, pin, mount or socket', async (t) => {
  const daemon = await Daemon.open(t);
  await daemon.command([...exec(), 'true']);
  const programs = daemon.process.programIds();
  const hasStatus = async (id, status) => (await runToEnd([LOADED, id])).status === status;
  await daemon.idle();
  assert.ok(await hasStatus(programs[0], 0));

  assert.equal((await daemon.stop()).status, 0);
  assert.deepEqual(daemon.mounts(), []);
  assert.ok(!existsSync(daemon.socket));
  for (const id of programs) await waitFor(`program ${id} to be unloaded`, () => hasStatus(id, 1));
});
