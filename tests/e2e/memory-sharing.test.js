// Pages that several mappings or processes share count once, for as long as any of them is left.
import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { test } from 'node:test';
import {
  COMMANDS_SERVER, Daemon, NOBODY, Process, RawSession, Scratch, Session, assertProbeEmpty, assertStopped, assertUntouched,
  callLimits, shellQuote, waitFor, workload, workloadArgv,
} from './lib/index.js';

const MIB = 2 ** 20;
const LIMITS = callLimits({ memory: '128MiB' });
const hold = (session, mode, files) => session.run(workload(mode, session.scratch, { until: 'never', ...files }));

async function openUnderDaemon(t, options) {
  const daemon = await Daemon.open(t);
  return { daemon, session: await daemon.session({ server: COMMANDS_SERVER, ...options }) };
}

for (const mappings of [2, 3, 12]) {
  test(`shared pages that are mapped ${mappings} times count once`, async (t) => {
    const session = await Session.shell(t, LIMITS);
    const innocent = hold(session, `alias ${mappings} 100`, { ready: 'innocent', until: 'done' });
    await Process.announced(session.scratch, 'innocent');

    // Only a sample stops this one, and that sample has measured the other too.
    assertStopped(await hold(session, `alias ${mappings} 160`), 'memory limit of 128MiB');
    session.scratch.write('done');
    assertUntouched(await innocent);

    const peak = (await session.audit.event('call.end', { outcome: 'ok' })).peak_memory_bytes / MIB;
    assert.ok(peak >= 99 && peak <= 104, `the peak was ${peak} MiB`);
  });
}

test('a server that fills shared memory by itself is stopped at the limit of its session', async (t) => {
  const scratch = new Scratch();
  const session = new RawSession({
    policy: { resources: { session: { memory: '64MiB' } } },
    server: workloadArgv('alias 1 200', scratch, { until: 'never', report: 'report' }),
  });
  t.after(() => session.close());

  const event = await session.audit.event('limit');
  assert.deepEqual([event.limit, event.level], ['memory', 'session']);
  await session.gate.gone(15_000);
});

test("an exec's shared memory counts towards its container's limit", async (t) => {
  const daemon = await Daemon.open(t);
  const scratch = new Scratch(NOBODY);
  const container = 'a'.repeat(64);
  copyFileSync('/bin/sh', scratch.path('conmon'));
  const entry = scratch.write('entry', 'shift 4; "$@"');
  const monitored = (id, limit, argv) =>
    daemon.command(
      ['exec', '--limit', limit, '--tool', 'shell', '--', 'sh', '-c', '"$@"; exit', 'podman',
        scratch.path('conmon'), entry, '-c', container, '-u', id, ...argv],
      { uid: NOBODY },
    );
  const running = monitored(container, 'memory=64Mi', workloadArgv('idle', scratch, { ready: 'up', until: 'done' }));
  try {
    const first = await Process.announced(scratch, 'up');
    await daemon.audit.event('sandbox.create');
    const exec = monitored('b'.repeat(64), 'memory=1Gi', workloadArgv('alias 1 200', scratch, { until: 'done' }));

    await daemon.audit.event('limit', { level: 'sandbox', limit: 'memory' });
    await exec;
    assert.ok(first.alive);
  } finally {
    scratch.write('done');
    await running;
  }
});

test('while the daemon is stopped, the probe stops a hog of shared memory and spares three mappings', async (t) => {
  const { daemon, session } = await openUnderDaemon(t, callLimits({ memory: '64MiB' }));
  const { scratch } = session;
  const start = async (name, mode, rounds) => {
    const command = shellQuote(workloadArgv(mode, scratch, { after: `${name}.go` }));
    const result = session.run(`echo $$ >${scratch.path(name)}; for i in $(seq ${rounds}); do ${command} || exit; done`);
    return { result, shell: await Process.announced(scratch, name) };
  };
  const innocent = await start('innocent', 'alias 3 56', 1);
  // It repeats itself, in case it is done before the probe has noticed the daemon's absence.
  const hog = await start('hog', 'alias 1 400', 10);
  await waitFor('both calls to have their processes', async () =>
    (await daemon.list())[0].calls.every(({ usage }) => usage.processes > 0));

  daemon.process.kill('SIGSTOP');
  scratch.write('hog.go');
  await hog.shell.gone(30_000);
  scratch.write('innocent.go');
  await innocent.shell.gone(30_000);
  daemon.process.kill('SIGCONT');
  assertUntouched(await innocent.result);
  assertStopped(await hog.result, 'memory');
});

test('pages that children copy after their main threads have exited count', async (t) => {
  const session = await Session.shell(t, LIMITS);
  assertStopped(await hold(session, 'headless 4 60'), 'memory limit of 128MiB');
  assertUntouched(await session.run(workload('headless 2 30')));
});

// Each of these exits, and leaves processes that sleep until `done`.
for (const [name, mode, held] of [
  ['forked children keep the pages of a parent that has exited', 'bequeath 3 100', true],
  ["forked children keep the pages of a parent that has exec'd", 'bequeath-exec 3 100', true],
  ['a CLONE_VM child keeps the pages of a parent that has exited', 'lend 1 100', true],
  ['several CLONE_VM children keep those pages once', 'lend 4 100', true],
  ['CLONE_VM children that allocate while their parent exits are charged once', 'borrow 4 100', true],
  ['a helper does not keep the pages that its parent got after the fork', 'early-helpers 1 100', false],
  ['helpers do not keep the pages that they have unmapped', 'shedding-helpers 2 100', false],
  ['a helper does not keep the pages that its fork left out', 'dontfork 1 100', false],
]) {
  test(name, async (t) => {
    const { daemon, session } = await openUnderDaemon(t, LIMITS);
    const { scratch } = session;
    const leaver = shellQuote(workloadArgv(mode, scratch, { ready: 'sleeper', until: 'done' }));
    const rest = workload('allocate 100', scratch, { after: 'go' });
    const result = session.run(`${leaver} >/dev/null 2>&1; : >${scratch.path('left')}; ${rest}`);
    await waitFor('the parent to leave', () => scratch.has('left') && scratch.has('sleeper'));

    const [least, most] = held ? [98, 104] : [0, 6];
    await waitFor(`a charge of ${least} to ${most} MiB`, async () => {
      const mib = (await daemon.list())[0].calls[0].usage.memory_bytes / MIB;
      return mib >= least && mib <= most;
    });
    scratch.write('go');
    if (held) assertStopped(await result, 'memory limit of 128MiB');
    else assertUntouched(await result);

    scratch.write('done');
    await session.close();
    await assertProbeEmpty(daemon);
  });
}
