import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import {
  COMMANDS_SERVER, Fence, Process, ROOT, RawSession, Session, callLimits, runToEnd, waitFor, workload, workloadArgv,
} from './lib/index.js';

/** Leaves two processes that flee, and keeps the call, and so the server, busy with a third. */
const fugitives = (scratch) =>
  [
    `(${workload('escape', scratch, { ready: 'escape' })})`,
    `(${workload('hop', scratch, { ready: 'hop' })})`,
    "trap '' TERM",
    workload('idle', scratch, { ready: 'busy', until: 'never' }),
  ].join('; ');

const hopperAlive = async (scratch) => (await runToEnd(['flock', '-n', scratch.path('hop'), 'true'])).status !== 0;

async function assertNothingSurvives({ scratch }, root, endSession) {
  const announced = (name) => Process.announced(scratch, name);
  const [escaped, busy] = await Promise.all(['escape', 'busy', 'hop'].map(announced));
  const all = [root, ...root.descendants(), escaped, busy];
  assert.ok(escaped.alive && busy.alive && (await hopperAlive(scratch)));

  endSession();
  const gone = async () => !all.some((member) => member.alive) && !(await hopperAlive(scratch));
  await waitFor('every process of the session to end', gone, 5000);
}

async function openBusy(t) {
  const session = RawSession.open(t, { server: COMMANDS_SERVER });
  await session.initialize();
  const params = { name: 'run_command', arguments: { command: fugitives(session.scratch) } };
  session.send({ id: 'busy', method: 'tools/call', params });
  return session;
}

describe('the end of a session', { concurrency: 3 }, () => {
  test('nothing is left after the client closes stdin', async (t) => {
    const session = await openBusy(t);
    await assertNothingSurvives(session, session.gate, () => session.child.stdin.end());
    assert.ok(session.audit.events('session.end')[0].reaped >= 3);
  });

  for (const signal of ['SIGTERM', 'SIGKILL']) {
    test(`nothing is left after the gate gets ${signal}`, async (t) => {
      const session = await openBusy(t);
      await assertNothingSurvives(session, session.gate, () => session.gate.kill(signal));
      await session.audit.event('session.end');
    });

    test(`nothing is left after the client gets ${signal}`, async (t) => {
      const fence = new Fence({ server: COMMANDS_SERVER });
      const argv = [join(ROOT, 'tests/fixtures/client.js'), fugitives(fence.scratch), ...fence.argv];
      const client = new Process(spawn(process.execPath, argv, { stdio: 'ignore' }).pid);
      t.after(() => client.kill());
      await assertNothingSurvives(fence, client, () => client.kill(signal));
    });
  }

  test("nothing is left after the gate's whole process group gets SIGKILL", async (t) => {
    const fence = new Fence({ server: COMMANDS_SERVER });
    const argv = [join(ROOT, 'tests/fixtures/client.js'), fugitives(fence.scratch), ...fence.argv];
    const client = new Process(spawn(process.execPath, argv, { stdio: 'ignore', detached: true }).pid);
    t.after(() => client.kill());
    await assertNothingSurvives(fence, client, () => process.kill(-client.pid, 'SIGKILL'));
  });

  test('a server that ignores the end of its input and SIGTERM is killed', async (t) => {
    const session = RawSession.open(t, { serverFlags: ['--stubborn'] });
    await session.initialize();
    const all = [session.gate, ...session.gate.descendants()];
    session.child.stdin.end();
    await Promise.all(all.map((member) => member.gone()));
  });

  test('a server that exits takes its jobs along, and its status and stderr pass through', async (t) => {
    const session = RawSession.open(t);
    const { scratch } = session;
    await session.initialize();
    const escape = { run: workloadArgv('escape', scratch, { ready: 'escape' }) };
    const steps = [escape, { reply: true }, { until: scratch.path('go') }, { stderr: 'goodbye' }, { exit: 7 }];
    await session.call('work', { steps });
    const escaped = await Process.announced(scratch, 'escape');

    scratch.write('go');
    assert.equal((await session.exited).status, 7);
    assert.ok(!escaped.alive);
    await waitFor("the server's stderr", () => session.stderr.includes('goodbye'));
  });

  test('processes get SIGTERM before SIGKILL', async (t) => {
    const session = await Session.shell(t);
    const { scratch } = session;
    const trap = `trap ': >${scratch.path('tidied')}; exit' TERM`;
    await session.run(`(${trap}; sleep 15 & : >${scratch.path('armed')}; wait) >/dev/null 2>&1 &`);
    await scratch.until('armed');
    await session.close();
    assert.ok(scratch.has('tidied'));
  });

  test('on_session_end keep leaves the processes of a call running', async (t) => {
    const session = await Session.shell(t, callLimits({ on_session_end: 'keep' }));
    await session.run(workload('escape', session.scratch, { ready: 'kept' }));
    const kept = await Process.announced(session.scratch, 'kept');
    t.after(() => kept.kill());

    await session.close();
    await session.audit.event('session.end');
    assert.ok(kept.alive);
  });

  test("another session's processes and limits are left alone", async (t) => {
    const [ending, staying] = await Promise.all([
      Session.shell(t, callLimits({ processes: 3 })),
      Session.shell(t, callLimits({ processes: 30 })),
    ]);
    const call = staying.run(workload('fork 20', staying.scratch, { ready: 'other', until: 'done' }));
    const other = await Process.announced(staying.scratch, 'other');

    await ending.close();
    assert.equal(other.descendants().filter((child) => child.alive).length, 20);
    staying.scratch.write('done');
    assert.ok(!(await call).isError);
    assert.ok((await staying.run(workload('fork 50'))).isError);
  });
});
