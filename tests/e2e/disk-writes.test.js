// `disk_writes` of a call, on the file system of the temporary directory.
import assert from 'node:assert/strict';
import { chmodSync, copyFileSync, rmSync, symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { fence } from './lib/agent.js';
import { MIB, WRITER, assertBetween, assertStoppedAt, mibOnDisk } from './lib/disk.js';
import {
  FIXTURE_SERVER, Process, ROOT, Scratch, Session, assertStopped, assertUntouched, callLimits, forkfence, notesOf, textOf, workloadArgv,
} from './lib/index.js';

const LIMIT = 'disk_writes limit of 64MiB';
const open = (t, more, options) => Session.shell(t, { ...callLimits({ disk_writes: '64MiB', ...more }), ...options });

test('a limit of 64 MiB stops each kind of writer by 72 MiB, and names its file', async (t) => {
  const session = await open(t);
  for (const way of ['write', 'pages', 'once', 'map', 'direct', 'copy']) {
    const file = session.scratch.path(way);
    const result = await session.run(`${WRITER} ${way} 200 ${file}; echo went on`);
    assertStoppedAt(result, `it reached its ${LIMIT} (most by: `, file);
    assert.doesNotMatch(textOf(result), /^done$/m);
    assertBetween(mibOnDisk(file), 63, 72);
    rmSync(file);
  }
  const limits = session.audit.events('limit').map(({ limit, max, level, action }) => [limit, max, level, action]);
  assert.deepEqual(limits, Array(6).fill(['disk_writes', 64 * MIB, 'call', 'kill']));
  assertUntouched(await session.run(`${WRITER} write 64 ${session.scratch.path('fits')}`));
});

test('eight small writers are stopped by their sum, even under on_limit: refuse', async (t) => {
  const session = await open(t, { on_limit: 'refuse' });
  const files = [...'abcdefgh'].map((name) => session.scratch.write(name));
  assertStopped(await session.run(`${files.map((file) => `${WRITER} pages 20 ${file} &`).join(' ')} wait`), LIMIT);
  assertBetween(mibOnDisk(...files), 63, 72);
});

test('the reason names the largest file and not the last, as printable text', async (t) => {
  const session = await open(t);
  const result = await session.run(`cd ${session.scratch.directory}; ${WRITER} write 40 "a b\nç"; ${WRITER} write 40 last`);
  assertStoppedAt(result, LIMIT, session.scratch.path('a b\\x0aç'));
});

test('many files that are each tiny count too', async (t) => {
  const session = await open(t, { disk_writes: '1MiB' });
  const result = await session.run(`cd ${session.scratch.directory}; for i in $(seq 1000); do echo >f$i; done`);
  assertStopped(result, 'disk_writes limit of 1MiB');
  assert.ok(session.scratch.has('f256') && !session.scratch.has('f260'));
});

test('rewriting one block, short-lived temporary files and a real build are not stopped', async (t) => {
  const session = await open(t);
  const run = async (command) => assertUntouched(await session.run(`cd ${session.scratch.directory} && ${command}`));
  await run(`${WRITER} rewrite 200 block`);
  await run(`${WRITER} temporary 96 own`);
  await run(`for i in $(seq 12); do ${WRITER} write 8 $i && rm $i; done`);
  for (const name of ['writer.c', 'enrol.c']) copyFileSync(`${ROOT}/tests/fixtures/${name}`, session.scratch.path(name));
  await run('make -j2 CPPFLAGS=-D_GNU_SOURCE LDFLAGS=-static writer enrol');
});

test('small changes to a large cached file cost little, and overwriting all of it in small pieces counts', async (t) => {
  const session = await open(t, { disk_writes: '8MiB' });
  // Large writes give the file the largest folios that the file system has.
  const file = session.scratch.write('file', Buffer.alloc(32 * MIB, 1));
  chmodSync(file, 0o666);
  const run = (loop) => session.run(`exec python3 -c 'import os\nf = os.open("${file}", os.O_WRONLY)\nos.fsync(f)\n${loop}'`);
  assertUntouched(await run('for i in range(100): os.pwrite(f, b"x", i << 18); os.fsync(f)'));
  assertStoppedAt(await run('for i in range(8192): os.write(f, bytes(4096))'), 'disk_writes limit of 8MiB', file);
});

test('a temporary file that is deleted when its last holder exits is given back', async (t) => {
  const session = await open(t, { disk_writes: '8MiB' });
  const round = 'exec 3>tmp; rm tmp; head -c 1M /dev/zero >&3';
  assertUntouched(await session.run(`cd ${session.scratch.directory}; for i in $(seq 20); do (${round}); done`));
});

test('a file that a long-lived process deletes is a credit for the call that wrote it', async (t) => {
  const session = await open(t);
  const script = `import os, subprocess\nfor i in range(12):\n subprocess.run(["${WRITER}", "write", "8", str(i)]); os.remove(str(i))`;
  assertUntouched(await session.run(`cd ${session.scratch.directory}; python3 -c '${script}'`));
});

test("deleting someone else's dirty file is no credit", async (t) => {
  const session = await open(t);
  session.scratch.write('other', Buffer.alloc(60 * MIB));
  const result = await session.run(`cd ${session.scratch.directory}; ${WRITER} write 60 a; rm other; ${WRITER} write 30 b`);
  assertStoppedAt(result, LIMIT, session.scratch.path('a'));
});

test('bytes that have reached the disk stay counted when their file is deleted', async (t) => {
  const session = await open(t);
  const result = await session.run(`cd ${session.scratch.directory}; for i in 1 2 3; do ${WRITER} write 30 $i; sync $i; rm $i; done`);
  assertStopped(result, LIMIT);
});

test('every call is counted, with or without a limit', async (t) => {
  const session = await Session.shell(t);
  for (const command of [`${WRITER} write 5 a`, `${WRITER} direct 3 b; ${WRITER} pages 4 c`, 'cat a b c >/dev/null', `${WRITER} fallocate 9 d`])
    assertUntouched(await session.run(`cd ${session.scratch.directory}; ${command}`));
  await session.close();
  assert.deepEqual(session.audit.events('call.end').map((end) => end.disk_write_bytes / MIB), [5, 7, 0, 0]);
});

test('under --observe a writer is reported once, and goes on', async (t) => {
  const session = await open(t, { disk_writes: '4MiB' }, { flags: ['--observe', '--session-limit', 'disk_writes=8MiB'] });
  assertUntouched(await session.run(`${WRITER} write 20 ${session.scratch.path('file')}`));
  await session.close();
  assert.deepEqual(session.audit.events('limit').map(({ level, action }) => `${level} ${action}`).sort(), ['call observe', 'session observe']);
});

test('a job of overlapping calls has the loosest limit, and takes its bytes to the call that its argv shows', async (t) => {
  const tools = { small: { resources: { disk_writes: '8MiB' } }, large: { resources: { disk_writes: '32MiB' } } };
  const session = await Session.open(t, { policy: { tools } });
  const { scratch } = session;
  const large = session.steps('large', [{ run: workloadArgv('idle', scratch, { ready: 'large', until: 'done' }) }]);
  await Process.announced(scratch, 'large');
  const run = (name) => [{ run: [WRITER, 'write', '100', scratch.path(name)] }];

  assertStoppedAt(await session.call('small', { steps: run('shown') }), 'disk_writes limit of 8MiB', scratch.path('shown'));
  assertBetween(mibOnDisk(scratch.path('shown')), 8, 40);
  assert.match(notesOf(await session.steps('small', run('sealed'))).join(), /stopped .*disk_writes limit of 32MiB/);
  assertBetween(mibOnDisk(scratch.path('sealed')), 32, 40);
  scratch.write('done');
  await large;
});

test("each part of an agent's command has its own limit", async () => {
  const agent = fence({ policy: { resources: { call: { disk_writes: '8MiB' } }, tools: { bulk: { resources: { disk_writes: '32MiB' } } } } });
  for (const name of ['writer', 'bulk']) symlinkSync(WRITER, agent.scratch.path(name));
  const { stdout, stderr } = await agent.run(`
    sh -c 'bulk write 30 a; writer write 6 b; true' >/dev/null; echo $?
    sh -c 'bulk write 100 c; workload -r went-on -u never idle'; echo $?
    sh -c 'bulk write 1 d; writer write 100 e; workload -u never idle' >/dev/null; echo $?`);
  assert.equal(stdout, '0\n137\n137\n');
  assert.deepEqual([...stderr.matchAll(/stopped (.*?): it reached its disk_writes limit of (\w+).*grew most is \S*\/(\w+)\./g)].map((stop) => stop.slice(1)), [
    ['bulk', '32MiB', 'c'], ['what ran beside bulk', '8MiB', 'e'],
  ]);
  assert.ok(!agent.scratch.has('went-on'));
});

test('where the kernel cannot count, a policy with either key is refused, and one without works', async (t) => {
  const env = { ...process.env, FORKFENCE_DISK: 'off' };
  const scratch = new Scratch();
  for (const [key, policy] of [
    ['disk_writes', { tools: { build: { resources: { disk_writes: '1GiB' } } } }],
    ['disk_free', { resources: { session: { disk_free: '5%' } } }],
  ]) {
    const { status, stderr } = await forkfence(['run', '--policy', scratch.policy(policy), '--', ...FIXTURE_SERVER], { env });
    assert.match(stderr, new RegExp(`cannot enforce ${key}, because FORKFENCE_DISK=off`));
    assert.equal(status, 2);
  }
  const session = await Session.open(t, { ...callLimits({ processes: 3 }), env });
  assertStopped(await session.work('fork 9', { until: 'never' }), 'processes');
  assert.equal((await session.audit.event('call.end')).disk_write_bytes, null);
});

test('a window is needed for a user or the host, and refused elsewhere', async () => {
  const scratch = new Scratch();
  const check = (resources) => forkfence(['check', scratch.policy({ resources })]);
  assert.match((await check({ user: { disk_writes: '1GiB' } })).stderr, /"disk_writes" of a user or the host needs a window/);
  assert.match((await check({ call: { disk_writes: '1GiB/hour' } })).stderr, /a size with no window/);
  assert.match((await check({ host: { disk_free: 5 } })).stderr, /"disk_free" under 1MiB would protect nothing; give it a unit/);
  assert.match((await check({ call: { disk_free: '5%' } })).stderr, /"disk_free" means nothing for a call/);
  assert.match((await check({ host: { disk_writes: '50Gi/1h', disk_free: '2.5%' } })).stdout, /disk_writes +50GiB\/hour\n +disk_free +2\.5%\n/);
});
