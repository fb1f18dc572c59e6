// The probe's ring buffer and tables, when they are full.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Daemon, Fence, NOBODY, Process, assertBecomes, assertProbeEmpty, assertStopped, callLimits, census, forAnyone,
  notesOf, reported, runToEnd, shellQuote, textOf, waitFor, workloadArgv,
} from './lib/index.js';

test('with the daemon stopped and the ring buffer full, limits stay exact, and the loss is counted', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ uid: NOBODY, ...callLimits({ processes: 10, on_limit: 'refuse' }) });
  const { scratch } = session;
  const work = (mode, files) => shellQuote(forAnyone(workloadArgv(mode, scratch, files)));
  const execs = 200; // of 8 KiB each, for a ring of 1 MiB
  const flood = `wide=$(printf %08192d 0); i=0; while [ $((i += 1)) -le ${execs} ]; do /bin/true $wide; done`;
  const storm = work('fork 50', { ready: 'peak', until: 'done', report: 'report' });
  // Of the second job the daemon hears nothing at all.
  const result = session.steps('work', [
    { run: ['sh', '-c', `${work('idle', { ready: 'up', until: 'go' })}; ${flood}`] },
    { run: ['sh', '-c', `i=0; while [ $((i += 1)) -le 100 ]; do /bin/true; done; exec ${storm}`] },
  ]);
  await Process.announced(scratch, 'up');
  await daemon.audit.event('process.exec', { evidence: 'alone' });

  daemon.process.kill('SIGSTOP');
  scratch.write('go');
  const parent = new Process(await waitFor('the storm', () => Number(scratch.read('peak')), 60_000));
  assert.equal(parent.descendants().filter(({ alive }) => alive).length, 9);

  daemon.process.kill('SIGCONT');
  const { count } = await daemon.audit.event('lost');
  const logged = daemon.audit.events('process.exec').filter(({ argv }) => argv[0] === '/bin/true').length;
  assert.ok(logged < execs && count >= execs + 100 - logged, `${logged} execs logged, ${count} events lost`);
  scratch.write('done');
  assert.match(notesOf(await result).join(), /limit of 10 processes/);
  assert.equal(reported(scratch.read('report'), 'ran'), 9);
  assert.equal((await daemon.audit.event('call.end')).peak_processes, 10);
  await session.close();
  await assertProbeEmpty(daemon);
});

for (const map of ['budgets', 'processes']) {
  test(`with the map of ${map} full, nothing new runs unfenced, and all goes on once there is room`, async (t) => {
    const daemon = await Daemon.open(t);
    const session = await daemon.rawSession(callLimits({ processes: 10 }));
    const { scratch } = session;
    const forks = [{ until: scratch.path('go') }, { run: workloadArgv('idle', scratch, { ready: 'ran' }) }];
    const early = session.call('work', { steps: forks });
    await waitFor('the call to arrive', () => session.receivedCalls().length);

    census(daemon, 'fill', map);
    scratch.write('go');
    assert.match(textOf(await early), /the probe's tables are full/);
    // Their own slots have come free.
    await daemon.audit.event('call.end');
    census(daemon, 'fill', map);
    const later = await session.call('work', { steps: forks });
    assert.match(textOf(later), /the probe's tables are full/);
    if (map === 'budgets') {
      assert.match(textOf(later), /^forkfence: refused work/);
      assert.equal(session.receivedCalls().length, 1);
      await daemon.audit.event('call.start', { rule: 'capacity' });
    }
    const newcomer = await runToEnd(new Fence({ daemon, server: ['touch', scratch.path('ran')] }).argv);
    assert.notEqual(newcomer.status, 0);
    assert.match(newcomer.stderr, /full/);
    assert.ok(!scratch.has('ran'));

    census(daemon, 'drain', map);
    assert.equal(reported(await session.work('fork 9'), 'ran'), 9);
    assertStopped(await session.work('fork 50', { until: 'never' }), '10 processes');
    await session.close();
    await assertProbeEmpty(daemon);
  });
}

test('a server that the probe kills is told of, even when its gate closes before the daemon reads the event', async (t) => {
  const daemon = await Daemon.open(t);
  const rounds = 40; // The gate wins about one race in ten.
  census(daemon, 'fill', 'processes');
  for (let round = 0; round < rounds; round++) {
    const { status, stderr } = await runToEnd(new Fence({ daemon, server: ['true'] }).argv);
    assert.match(stderr, /stopped the server.*tables are full/);
    assert.equal(status, 1);
  }
  await assertBecomes(() => daemon.audit.events('limit').length, rounds);
});

test('records of dead children that name no task are dropped while their session goes on', async (t) => {
  const daemon = await Daemon.open(t);
  const session = await daemon.rawSession();
  assert.ok(census(daemon, 'fill', 'zombies').zombies > 0);
  await session.work('fork 1');
  await assertBecomes(() => census(daemon).zombies, 0);
  await session.close();
  await assertProbeEmpty(daemon);
});
