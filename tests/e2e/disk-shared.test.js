// `disk_writes` of a session, a user and the host, and under the host's daemon.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { MIB, WRITER, assertBetween, assertStoppedAt, mibOnDisk, smallFileSystem } from './lib/disk.js';
import {
  Daemon, FORKFENCE, NOBODY, Process, STRANGER, Scratch, Session, assertStopped, assertUntouched, callLimits,
  runToEnd, shellQuote, waitFor, workloadArgv,
} from './lib/index.js';
import { Programs } from './lib/rules.js';

const write = (session, mib, name) => session.launch([WRITER, 'write', String(mib), session.scratch.path(name)]);

test("a session's limit stops the call that writes past it, and the agent can still look and clean up", async (t) => {
  const session = await Session.shell(t, { flags: ['--session-limit', 'disk_writes=32MiB'] });
  const run = (command) => session.run(`cd ${session.scratch.directory}; ${command}`);
  assertUntouched(await run(`${WRITER} write 20 a`));
  assertStoppedAt(await run(`${WRITER} write 100 b`), 'the session reached its disk_writes limit of 32MiB', session.scratch.path('b'));
  assertBetween(mibOnDisk(session.scratch.path('b')), 12, 20);
  assertUntouched(await run('ls -l >listing; cat a >/dev/null'));
  assertStopped(await run(`${WRITER} pages 100 c`), 'disk_writes');
  assertBetween(mibOnDisk(session.scratch.path('c')), 1, 2);
  assertUntouched(await run('rm a b c'));
});

test("small writers are stopped too once they have used up the reserve beyond a session's limit", async (t) => {
  const session = await Session.open(t, { flags: ['--session-limit', 'disk_writes=5MiB'] });
  for (let i = 0; i < 21; i++) assertUntouched(await write(session, 1, `file${i}`));
  assertStopped(await write(session, 1, 'last'), 'disk_writes');
});

test("a server that passes its session's limit by itself is stopped, and the call is told", async (t) => {
  const scratch = new Scratch();
  const server = `
    import { writeFileSync } from 'node:fs';
    import { createInterface } from 'node:readline';
    createInterface(process.stdin).on('line', (line) => {
      const { id, method, params } = JSON.parse(line);
      if (method === 'tools/call') writeFileSync('${scratch.path('file')}', Buffer.alloc(100 << 20));
      const result = { protocolVersion: params?.protocolVersion, capabilities: {}, serverInfo: { name: 's', version: '1' }, content: [] };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
    });`;
  const session = await Session.open(t, { scratch, server: [process.execPath, scratch.write('server.mjs', server)], flags: ['--session-limit', 'disk_writes=16MiB'] });
  assertStoppedAt(await session.call('write_file'), 'the session reached its disk_writes limit of 16MiB', scratch.path('file'));
  assertBetween(mibOnDisk(scratch.path('file')), 15, 24);
});

test("a user's window holds over their sessions and a restart, and spares another user", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { user: { disk_writes: '32MiB/hour' } } } });
  const [first, second, other] = await Promise.all([NOBODY, NOBODY, STRANGER].map((uid) => daemon.session({ uid })));
  assertUntouched(await write(first, 20, 'a'));
  await daemon.restart('SIGKILL');
  assertStoppedAt(await write(second, 100, 'b'), "this user's sessions together reached their disk_writes limit of 32MiB/hour", second.scratch.path('b'));
  assertBetween(mibOnDisk(second.scratch.path('b')), 11, 20);
  await daemon.audit.event('limit', { limit: 'disk_writes', level: 'user', max: 32 * MIB });
  assertUntouched(await write(other, 30, 'c'));
});

test('a window counts direct writes that are smaller than a page', async (t) => {
  const file = `${smallFileSystem(t)}/file`;
  const daemon = await Daemon.open(t, { policy: { resources: { user: { disk_writes: '2MiB/hour' } } } });
  const session = await daemon.session({ uid: NOBODY });
  assertStoppedAt(await session.launch([WRITER, 'sectors', '8', file]), 'disk_writes limit of 2MiB/hour', file);
  assertBetween(mibOnDisk(file), 2, 3);
});

test("the host's window slides", async (t) => {
  const daemon = await Daemon.open(t, { policy: { resources: { host: { disk_writes: '8MiB/3s' } } } });
  const session = await daemon.session();
  assertStopped(await write(session, 500, 'a'), 'the host reached its disk_writes limit of 8MiB/3s');
  // Each try writes more than a small writer may, so the tries must be too few to fill the window themselves.
  let tries = 0;
  await waitFor('room in the window', async () => {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return !(await write(session, 2, `try${tries++}`)).isError;
  }, 30_000);
});

test("a call's limit holds while the daemon is down, and nothing counts twice in a takeover", async (t) => {
  const daemon = await Daemon.open(t);
  const [greedy, steady] = await Promise.all(['16MiB', '64MiB'].map((disk_writes) => daemon.session(callLimits({ disk_writes }))));
  const start = (session, way, mib) => session.launch(['sh', '-c', [
    workloadArgv('idle', session.scratch, { ready: 'ready', until: 'go' }), [WRITER, way, mib, session.scratch.path('file')],
  ].map(shellQuote).join('; ')]);
  const [stopped, finished] = [start(greedy, 'write', '100'), start(steady, 'trickle', '24')];
  await Promise.all([greedy, steady].map(({ scratch }) => Process.announced(scratch, 'ready')));
  await daemon.stop('SIGKILL');
  for (const { scratch } of [greedy, steady]) scratch.write('go');
  await waitFor('the limit', () => greedy.scratch.has('file') && mibOnDisk(greedy.scratch.path('file')) >= 16);
  await daemon.start();

  assertStoppedAt(await stopped, 'disk_writes limit of 16MiB', greedy.scratch.path('file'));
  assertBetween(mibOnDisk(greedy.scratch.path('file')), 16, 24);
  assertUntouched(await finished);
  // The workload's `ready` file takes a page, and another if it is written back before it is complete.
  assertBetween((await daemon.audit.event('call.end', { outcome: 'ok' })).disk_write_bytes, 24 * MIB, 24 * MIB + 2 ** 17);
});

test("a session that a rule makes has the ceiling's limits from its first instruction, with no daemon to help", async (t) => {
  const programs = new Programs();
  const resources = { call: { disk_writes: '8MiB' }, session: { disk_writes: '24MiB' } };
  const daemon = await Daemon.open(t, { policy: { resources, fence: [{ program: programs.path('fenced/') }] } });
  programs.copy(WRITER, 'tools/writer');
  daemon.process.kill('SIGSTOP');
  assert.equal((await programs.run([programs.shell('fenced/robot'), '-c', 'writer write 100 command; echo $?'])).stdout, '137\n');
  assert.equal((await programs.run([programs.copy(WRITER, 'fenced/direct'), 'write', '100', 'own'])).signal, 'SIGKILL');
  assertBetween(mibOnDisk(programs.path('command')), 8, 16);
  assertBetween(mibOnDisk(programs.path('own')), 24, 32);
  daemon.process.kill('SIGCONT');
  await daemon.audit.event('limit', { limit: 'disk_writes', level: 'call', max: 8 * MIB });
  await daemon.audit.event('limit', { limit: 'disk_writes', level: 'session', max: 24 * MIB });
});

test("the ceiling's limit for a tool holds over a looser policy, and under --observe", async (t) => {
  const daemon = await Daemon.open(t, { policy: { tools: { work: { resources: { disk_writes: '8MiB' } } } } });
  const session = await daemon.session({ ...callLimits({ disk_writes: '1GiB' }), flags: ['--observe'] });
  assertStopped(await write(session, 100, 'a'), 'disk_writes limit of 8MiB');
});

test('a daemon that cannot count refuses a ceiling with either key', async () => {
  const daemon = new Daemon({ policy: { overrides: [{ users: NOBODY, resources: { user: { disk_free: '1GiB' } } }] } });
  const { status, stderr } = await runToEnd([FORKFENCE, 'daemon', ...daemon.flags], { env: { ...process.env, FORKFENCE_DISK: 'off' } });
  assert.match(stderr, /cannot enforce disk_free, because FORKFENCE_DISK=off/);
  assert.equal(status, 2);
  assert.deepEqual(daemon.mounts(), []);
});
