// `disk_free`, on a small file system of each test's own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { MIB, WRITER, assertStoppedAt, diskImage, smallFileSystem } from './lib/disk.js';
import { Daemon, NOBODY, Process, Scratch, Session, assertStopped, assertUntouched, shellQuote, workloadArgv } from './lib/index.js';

const FLOOR = 'the session reached its disk_free floor of 64MiB';
const open = (t, ...flags) => Session.shell(t, { flags: ['--session-limit', 'disk_free=64MiB', ...flags] });
const figures = (directory) => execFileSync('stat', ['-f', '-c', '%b %a %S', directory], { encoding: 'utf8' }).split(' ').map(Number);

test('the floor stops the writer and not its neighbour, and `rm` then runs', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t);
  const { scratch } = session;
  assertUntouched(await session.run(`${WRITER} write 30 ${small}/fits`));
  const wait = shellQuote(workloadArgv('idle', scratch, { ready: 'ready', until: 'go' }));
  const neighbour = session.run(`echo >${small}/log; ${wait}; echo >>${small}/log; ${WRITER} write 30 ${scratch.path('elsewhere')}`);
  await Process.announced(scratch, 'ready');

  assertStoppedAt(await session.run(`${WRITER} trickle 80 ${small}/big`), FLOOR, `${small}/big`);
  const [, available, block] = figures(small);
  assert.ok(available * block > 16 * MIB && available * block < 64 * MIB, `${available} blocks are free`);
  scratch.write('go');
  assertUntouched(await neighbour);

  assertUntouched(await session.run(`cat ${small}/big >/dev/null; du ${small}/* >${small}/sizes; rm ${small}/big ${small}/fits`));
  assert.ok(!existsSync(`${small}/big`));
  assertUntouched(await session.run(`${WRITER} write 30 ${small}/again`));
  assert.deepEqual(session.audit.events('limit').map(({ limit, level, max, action }) => [limit, level, max, action]), [
    ['disk_free', 'session', 64 * MIB, 'kill'],
  ]);
});

test('the floor catches each kind of growth, and the reply says so even if the writer has finished', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t);
  for (const way of ['fallocate', 'write', 'map', 'direct']) {
    assertStoppedAt(await session.run(`exec ${WRITER} ${way} 80 ${small}/${way}`), FLOOR, `${small}/${way}`);
    assertUntouched(await session.run(`rm ${small}/${way}; sync -f ${small}`));
  }
});

test('the floor catches asynchronous direct writes, and a file that is allocated again after it was truncated', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t);
  assertStopped(await session.run(`cd ${session.scratch.directory}; exec ${WRITER} async 80 ${small}/async`), FLOOR);
  assertUntouched(await session.run(`rm ${small}/async; sync -f ${small}`));
  const allocate = `${WRITER} fallocate 30 ${small}/again`;
  assertStopped(await session.run(`${allocate}; : >${small}/again; sync -f ${small}; ${WRITER} write 30 ${small}/other; ${allocate}`), FLOOR);
});

test('the floor sees one thread allocate the same size again, once someone else has taken room', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t);
  const { scratch } = session;
  const wait = shellQuote(workloadArgv('idle', scratch, { ready: 'ready', until: 'go' })).replaceAll("'", '');
  const result = session.run(`exec python3 -c 'import os
f = os.open("${small}/file", os.O_WRONLY | os.O_CREAT)
os.posix_fallocate(f, 0, 8 << 20); os.ftruncate(f, 0); os.system("${wait}"); os.posix_fallocate(f, 0, 8 << 20)'`);
  await Process.announced(scratch, 'ready');
  writeFileSync(`${small}/other`, Buffer.alloc(70 * MIB));
  scratch.write('go');
  assertStopped(await result, FLOOR);
});

test('a writer that alternates between two file systems loses no event, and is stopped at the floor', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t);
  const script = `a, b = (open(name, "wb", 0) for name in ("${small}/a", "${session.scratch.path('b')}"))
for i in range(20000): a.write(bytes(4096)); b.write(bytes(4096))`;
  assertStoppedAt(await session.run(`exec python3 -c '${script}'`), FLOOR, `${small}/a`);
  await session.close();
  assert.deepEqual(session.audit.events('lost'), []);
});

test('slow growth by short-lived processes is stopped on a file system that someone else has filled', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t);
  writeFileSync(`${small}/other`, Buffer.alloc(80 * MIB));
  const result = await session.run(`for i in $(seq 200); do head -c 20000 /dev/zero >>${small}/log; done`);
  assertStoppedAt(result, FLOOR, `${small}/log`);
});

test('under --observe the floor is reported once, and stops nothing', async (t) => {
  const small = smallFileSystem(t);
  const session = await open(t, '--observe');
  assertUntouched(await session.run(`${WRITER} write 80 ${small}/big`));
  assert.deepEqual(session.audit.events('limit').map(({ limit, action }) => [limit, action]), [['disk_free', 'observe']]);
});

test('a file system that only the writer has mounted has the floor too', async (t) => {
  // Under sudo the server would run as the user who called sudo, who may not mount.
  const session = await Session.shell(t, { flags: ['--session-limit', 'disk_free=64MiB'], env: { SUDO_UID: undefined } });
  const hidden = session.scratch.path('hidden');
  mkdirSync(hidden);
  const script = `mount -o loop ${diskImage(128)} ${hidden} && ${WRITER} trickle 100 ${hidden}/big`;
  const result = await session.run(`unshare --mount sh -c '${script}'`);
  assertStoppedAt(result, FLOOR, `${hidden}/big`);
});

test("the ceiling's percentage holds over a lower floor, also after a restart and behind a closed directory", async (t) => {
  const home = new Scratch(NOBODY);
  const small = smallFileSystem(t, home.path('small'));
  chmodSync(home.directory, 0o700);
  const daemon = await Daemon.open(t, { policy: { resources: { session: { disk_free: '10%' }, host: { disk_free: '1MiB' } } } });
  const session = await daemon.session({ uid: NOBODY, policy: { resources: { session: { disk_free: '2MiB' } } } });
  await daemon.restart('SIGKILL');
  const [blocks, available, block] = figures(small);
  const mib = Math.floor((available - blocks / 20) * block / MIB);
  assertStoppedAt(await session.launch([WRITER, 'fallocate', String(mib), `${small}/big`]), 'floor of 2MiB and 10%', `${small}/big`);
  await daemon.audit.event('limit', { limit: 'disk_free', max: Math.floor(blocks * block / 1000) * 100 });
});

test("a user's floor comes with a reload of the ceiling", async (t) => {
  const small = smallFileSystem(t);
  const daemon = await Daemon.open(t, { policy: {} });
  const session = await daemon.session({ uid: NOBODY });
  const allocate = (mib, name) => session.launch([WRITER, 'fallocate', mib, `${small}/${name}`]);
  assertUntouched(await allocate('70', 'a'));
  await daemon.reload({ resources: { user: { disk_free: '64MiB' } } });
  assertStoppedAt(await allocate('10', 'b'), "this user's sessions together reached their disk_free floor of 64MiB", `${small}/b`);
});
