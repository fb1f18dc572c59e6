// A gate whose command, or a descendant, is stopped as the probe stops it: by SIGSTOP to that one process.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { FORKFENCE, Process, RawSession, Scratch, shellQuote, waitFor, workloadArgv } from './lib/index.js';
import { ScriptedDaemon } from './lib/scripted-daemon.js';
import { Terminal } from './lib/terminal.js';

async function pause(process) {
  process.kill('SIGSTOP');
  await waitFor('the stop', () => process.stopped);
}

/** Types a `forkfence exec` at a shell that has job control, and gives its terminal, its gate and its command. */
async function execAtShell(t, flags, argv) {
  const terminal = new Terminal(t, ['bash', '--norc'], { columns: 200, env: { HISTFILE: '', PS1: 'user> ' } });
  const workload = workloadArgv('idle', terminal.scratch, { ready: 'ready', until: 'done' });
  const script = terminal.scratch.write('script', `exec ${shellQuote([FORKFENCE, 'exec', ...flags, '--tool', 'work', '--', ...argv, ...workload])}`);
  await terminal.shows(/user>/);
  terminal.press(`sh ${script}`, 'Enter');
  const command = await Process.announced(terminal.scratch, 'ready');
  t.after(() => command.kill());
  return [terminal, (await terminal.process()).descendants()[0], command];
}

test('exec does not take a pause for Ctrl-Z, and Ctrl-Z still stops it', async (t) => {
  const daemon = await ScriptedDaemon.open();
  const [terminal, gate, command] = await execAtShell(t, ['--socket', daemon.socket], []);

  await pause(command);
  daemon.tell(await daemon.hears('admit'), { op: 'waiting', n: 1, text: 'forkfence: work waits.' });
  assert.doesNotMatch(await terminal.shows(/forkfence: work waits\./), /Stopped/);
  assert.ok(!gate.stopped && command.stopped);
  command.kill('SIGCONT');

  terminal.press('C-z');
  await terminal.shows(/Stopped[^]*user>/);
  await waitFor('both to stop', () => gate.stopped && command.stopped);
  terminal.scratch.write('done');
  terminal.press('fg; echo "ended=$?"', 'Enter');
  await terminal.shows(/ended=0/);
});

test("Ctrl-C ends exec's command while a descendant is paused", async (t) => {
  const daemon = await ScriptedDaemon.open();
  const [terminal, gate, command] = await execAtShell(t, ['--socket', daemon.socket], ['bash', '-c', '"$@"; exit', '-']);

  await pause(command);
  daemon.tell(await daemon.hears('admit'), { op: 'waiting', n: 1, text: 'forkfence: work waits.' });
  await terminal.shows(/forkfence: work waits\./);
  terminal.press('C-c');
  await command.gone();
  await gate.gone();
});

for (const ending of ['kill', 'keep']) {
  test(`when its private daemon dies, a gate continues a stopped job under on_session_end: ${ending}`, async (t) => {
    const scratch = new Scratch();
    const session = RawSession.open(t, { scratch, policy: { resources: { session: { on_session_end: ending } } } });
    const script = 'trap ": >$1/terminated; exit" TERM; echo $$ >$1/job; for i in $(seq 600); do sleep 0.1; done';
    await session.initialize();
    const daemon = session.gate.descendants().find(({ pid }) => readFileSync(`/proc/${pid}/comm`, 'utf8').startsWith('forkfence'));
    await session.call('work', { steps: [{ start: ['sh', '-c', script, '-', scratch.directory] }] });
    const job = await Process.announced(scratch, 'job');
    t.after(() => job.kill());

    await pause(job);
    daemon.kill();
    assert.equal((await session.exited).status, 1);
    assert.deepEqual([job.alive, job.stopped, scratch.has('terminated')], [ending === 'keep', false, ending === 'kill']);
  });
}
