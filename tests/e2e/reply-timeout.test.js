// reply_timeout: the time until a call's reply, which spares what the call leaves running.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  Daemon, HttpFence, Process, RawSession, Scratch, Session, assertStopped, assertUntouched, callLimits, forkfence, toolCall,
  waitFor, workloadArgv,
} from './lib/index.js';

describe('reply_timeout', { concurrency: 3 }, () => {
  test('it stops a call that has no reply, and spares what an answered one left running', async (t) => {
    const session = await Session.open(t, callLimits({ reply_timeout: '2s' }));
    const { scratch, audit } = session;
    assertUntouched(await session.background('idle', { ready: 'server', until: 'done' }));
    const devServer = await Process.announced(scratch, 'server');

    assertStopped(await session.steps('work', [{ run: ['sleep', '19'] }]), 'reply_timeout of 2s');
    assert.ok(devServer.alive);
    const [first, second] = audit.events('call.start').map(({ call }) => call);
    assert.deepEqual(audit.events('limit').map(({ call, limit, max, action }) => [call, limit, max, action]), [
      [second, 'reply_timeout', 2, 'kill'],
    ]);
    scratch.write('done');
    const end = await audit.event('call.end', { call: first });
    assert.ok(end.reply_ms < 2000 && end.duration_ms >= 2000, JSON.stringify(end));
  });

  test('the gate answers for a call that hangs inside the server', async (t) => {
    const session = await Session.open(t, { flags: ['--limit', 'reply_timeout=0.5'] });
    assertStopped(await session.steps('work', [{ hang: true }]), 'reply_timeout of 500ms');
  });

  for (const key of ['reply_timeout', 'timeout']) {
    test(`at its ${key}, the model reads that only a call's processes are stopped`, async (t) => {
      const session = await Session.open(t, { flags: ['--limit', `${key}=1s`] });
      assertStopped(await session.steps('work', [{ run: ['sleep', '19'] }]), `stopped work: it reached its ${key} of 1s`);

      const late = session.steps('work', [{ until: session.scratch.path('go') }]);
      await waitFor('the second stop', () => session.audit.events('limit').length === 2);
      session.scratch.write('go');
      assertStopped(await late,
        `stopped waiting for work: it reached its ${key} of 1s. The server's own work was not stopped and may have taken effect`);
    });
  }

  test('--observe only logs it', async (t) => {
    const session = await Session.open(t, { flags: ['--observe', '--limit', 'reply_timeout=0.2'] });
    const call = session.work('idle', { until: 'done' });
    assert.equal((await session.audit.event('limit', { limit: 'reply_timeout' })).action, 'observe');
    session.scratch.write('done');
    assertUntouched(await call);
  });

  test('the ceiling sets it, even under --observe', async (t) => {
    const daemon = await Daemon.open(t, callLimits({ reply_timeout: '1s' }));
    const session = await daemon.session({ flags: ['--observe', '--limit', 'reply_timeout=1h'] });
    assertStopped(await session.launch(['sleep', '19']), 'reply_timeout of 1s');
  });

  test('it holds behind the proxy', async (t) => {
    const proxy = await HttpFence.open(t, callLimits({ reply_timeout: '500ms' }));
    const body = toolCall(2, 'work', { steps: [{ run: ['sleep', '19'] }] });
    assertStopped((await proxy.ask({ headers: await proxy.initialize(), body })).reply.result, 'reply_timeout of 500ms');
  });

  test('after a restart it stops a call that still waits, and not one that was answered meanwhile', async (t) => {
    const daemon = await Daemon.open(t);
    const session = await daemon.rawSession(callLimits({ reply_timeout: '4s' }));
    const { scratch } = session;
    const start = workloadArgv('idle', scratch, { ready: 'server', until: 'never' });
    const answered = session.call('work', { steps: [{ start }, { until: scratch.path('go') }] });
    const devServer = await Process.announced(scratch, 'server');
    const waiting = session.work('idle', { ready: 'waiting', until: 'never' });
    await Process.announced(scratch, 'waiting');

    await daemon.stop('SIGKILL');
    scratch.write('go');
    assertUntouched(await answered);
    await daemon.start();
    assertStopped(await waiting, 'reply_timeout');
    assert.equal(daemon.audit.events('limit').length, 1);
    assert.ok(devServer.alive);
  });

  for (const [name, words] of [['exec', ['--tool', 'nap', '--', 'sleep', '19']], ['agent', ['--', 'sh', '-c', 'sleep 19; exit $?']]]) {
    test(`${name} holds a command to it`, async () => {
      const audit = new Scratch().path('audit.jsonl');
      const { stderr } = await forkfence([name, '--audit', audit, '--limit', 'reply_timeout=0.5', ...words], { detached: true });
      assert.match(stderr, /stopped \w+: it reached its reply_timeout of 500ms/);
    });
  }

  test('--no-probe names it', async (t) => {
    const session = RawSession.open(t, { flags: ['--no-probe', '--limit', 'reply_timeout=1'] });
    await session.initialize();
    assert.match(session.stderr, /not enforced: reply_timeout\n/);
  });
});
