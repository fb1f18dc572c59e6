// What becomes of a call's processes at its reply and at its cancellation.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Process, Session, assertStopped, assertUntouched, callLimits, notesOf, workload, workloadArgv, workloadInBackground,
} from './lib/index.js';

test('a process outlives its reply, and its call ends when it does', async (t) => {
  const session = await Session.shell(t);
  const { scratch, audit } = session;
  assertUntouched(await session.run(workloadInBackground('idle', scratch, { ready: 'kept', until: 'done' })));
  const kept = await Process.announced(scratch, 'kept');
  const { call } = await audit.event('call.start');

  assertUntouched(await session.run('true'));
  assert.notEqual((await audit.event('call.end')).call, call);
  assert.ok(kept.alive);
  scratch.write('done');
  await audit.event('call.end', { call });
});

test('on_return kill ends what is left at the reply, and the reply is no error', async (t) => {
  const session = await Session.shell(t, callLimits({ on_return: 'kill' }));
  const result = await session.run(workload('escape', session.scratch, { ready: 'left' }));
  assert.ok(!result.isError);
  await (await Process.announced(session.scratch, 'left')).gone();
});

test('a limit still holds after the reply, and the next result tells of it once', async (t) => {
  const session = await Session.shell(t, callLimits({ processes: 11 }));
  const { scratch } = session;
  assertUntouched(await session.run(workloadInBackground('fork 50', scratch, { after: 'go', until: 'never' })));
  scratch.write('go');
  await session.audit.event('call.end');

  const next = await session.run('echo next');
  assert.ok(!next.isError);
  assert.equal(next.content[0].text, 'next\n');
  assert.equal(notesOf(next).length, 1);
  assert.match(notesOf(next)[0], /processes/);
  assertUntouched(await session.run('true'));
});

test('cancelling a call ends its processes and no others, though the server ignores it', async (t) => {
  const session = await Session.shell(t);
  const { scratch } = session;
  const other = session.run(workload('idle', scratch, { ready: 'other', until: 'done' }));
  const bystander = await Process.announced(scratch, 'other');
  const controller = new AbortController();
  const call = session.run(workload('fork 3', scratch, { ready: 'cancelled', until: 'never' }), {
    signal: controller.signal,
  });
  const parent = await Process.announced(scratch, 'cancelled');
  const family = [parent, ...parent.descendants()];

  controller.abort();
  await assert.rejects(call);
  await Promise.all(family.map((member) => member.gone()));
  assert.equal((await session.audit.event('call.end')).outcome, 'cancelled');
  assert.ok(bystander.alive);
  scratch.write('done');
  assert.ok(!(await other).isError);
});

test('the gate answers for a stopped call when the server does not', async (t) => {
  const session = await Session.open(t, callLimits({ processes: 11 }));
  assertStopped(await session.steps('work', [{ run: workloadArgv('fork 50') }, { hang: true }]), 'processes');
  assertUntouched(await session.call('work'));
});
