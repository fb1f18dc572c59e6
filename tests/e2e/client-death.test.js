// A session ends with its client, and not with anything else that stood above its gate.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { Fence, Process, ROOT, RawSession, Scratch, assertUntouched, startUpstream, viaBridge, waitFor } from './lib/index.js';

const parent = (role, kind, scratch) => ['python3', join(ROOT, 'tests/fixtures/parent.py'), role, kind, scratch.directory];
const watching = (gate, pid) =>
  waitFor('the gate to know its client', () => gate.descriptors().some(({ info }) => info.includes(`\nPid:\t${pid}\n`)));

async function startClient(t, kind, fence, between = []) {
  const [program, ...args] = [...parent('client', kind, fence.scratch), ...between, ...fence.argv];
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  child.stderr.on('data', (data) => (fence.stderr += data));
  const client = new Process(child.pid);
  const [first, holder] = await Promise.all(['gate', 'holder'].map((name) => Process.announced(fence.scratch, name)));
  await fence.audit.event('session.start');
  const gate = between.length ? first.descendants()[0] : first;
  t.after(() => [client, holder, gate].forEach((process) => process.kill()));
  await watching(gate, client.pid);
  return { client, holder, gate };
}

describe("the client's death", { concurrency: 3 }, () => {
  for (const [kind, between] of [['pipes', []], ['sockets', []], ['pipes', ['sh', '-c', '"$@"; exit', 'sh']]]) {
    test(`it ends the session though another process holds the ${kind}${between.length ? ', behind a shell' : ''}`, async (t) => {
      const fence = new Fence();
      const { client, holder, gate } = await startClient(t, kind, fence, between);
      fence.scratch.write('leave');
      await waitFor("a message after the exit of the client's thread", () => fence.receivedText().includes('after-the-thread'));
      assert.deepEqual([fence.stderr, gate.alive], ['', true]);

      client.kill();
      await gate.gone(10_000);
      assert.ok(holder.alive);
      await fence.audit.event('session.end');
      await waitFor('the reason', () => fence.stderr.includes('the client has died, so the session ends'));
    });
  }

  test('it ends a session with an upstream too', async (t) => {
    const upstream = await startUpstream(t);
    const fence = new Fence(viaBridge(upstream.url('/mcp')));
    const { client, holder, gate } = await startClient(t, 'pipes', fence);
    client.kill();
    await gate.gone(10_000);
    assert.ok(holder.alive);
    await fence.audit.event('session.end');
    await waitFor('the reason', () => fence.stderr.includes('the client has died, so the session ends'));
  });

  test('output that nobody reads does not keep the gate', async (t) => {
    const fence = new Fence({ server: ['sh', '-c', 'seq -f %01000g 4000; cat'] });
    const { client, gate } = await startClient(t, 'pipes', fence);
    client.kill();
    await gate.gone(10_000);
  });

  for (const when of ['at the start', 'later']) {
    test(`a launcher that exits ${when} is not the client`, async (t) => {
      const scratch = new Scratch();
      if (when === 'at the start') scratch.write('exit');
      const fence = new Fence({ scratch });
      // Node closes a child's stdin when it exits, so a shell stays above the launcher.
      const server = ['sh', '-c', '"$@"; : >"$0"; exec sleep 19', scratch.path('left'), ...parent('launcher', 'pipes', scratch), ...fence.argv];
      const session = new RawSession({ direct: true, server });
      const gate = await Process.announced(scratch, 'gate');
      t.after(() => [gate, session.gate].forEach((process) => process.kill()));
      await session.initialize();
      if (when === 'later') await watching(gate, process.pid);
      scratch.write('exit');
      await scratch.until('left');
      assertUntouched(await session.launch(['sleep', '1.5']));
      assert.equal(session.stderr, '');
    });
  }
});
