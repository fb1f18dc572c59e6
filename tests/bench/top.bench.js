// How long `top` takes to show a new call, while 1,000 others each have a process.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Daemon, FORKFENCE, shellQuote, waitFor } from '../e2e/lib/index.js';
import { interleave, median, quantile, timed } from './lib/sample.js';

const CALLS = 1000;
const BATCH = 100; // the gate's queue holds no more than 256

/** `top` on a terminal whose output comes here as it is written. */
function startTop(t, daemon) {
  const command = `stty rows 50 cols 120; exec ${shellQuote([FORKFENCE, 'top', '--socket', daemon.socket])}`;
  const child = spawn('script', ['-qefc', command, '/dev/null'], { env: { ...process.env, TERM: 'xterm' } });
  const closed = once(child, 'close');
  t.after(() => (child.stdin.write('q'), closed));
  let output = '';
  child.stdout.on('data', (data) => (output += data));
  return async function refreshUntil(text) {
    output = '';
    child.stdin.write(' ');
    while (!output.includes(text)) await once(child.stdout, 'data', { signal: AbortSignal.timeout(10_000) });
  };
}

export default async function (t) {
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ policy: { tools: { held: { action: 'require_approval' } } } });
  const call = (...args) => session.call(...args, { timeout: 120_000 }).catch(() => {});
  const running = async () => (await daemon.list())[0].processes.length - 1;
  for (let n = 1; n <= CALLS; n++) {
    call('work', { steps: [{ run: ['sleep', `100.${1000 + n}`] }] });
    if (n % BATCH === 0) await waitFor(`${n} processes`, async () => (await running()) === n, 30_000);
  }

  const refreshUntil = startTop(t, daemon);
  await refreshUntil(`${CALLS} calls`);
  let round = 0;
  async function top() {
    // ncurses sends only what changes, and abridges a run of one character.
    const mark = `${String.fromCharCode(65 + round)}${String.fromCharCode(97 + round++)}`.repeat(3);
    const answered = call('held', { mark });
    const { call: id } = await waitFor('the hold', () => daemon.audit.events('call.start', { decision: 'hold' })[round - 1]);
    const ms = await timed(() => refreshUntil(mark));
    await daemon.command(['deny', id]);
    await answered;
    return ms;
  }
  const samples = await interleave({ top, ps: () => timed(() => daemon.command(['ps', '--json'])) }, { rounds: 20, warmUp: 2 });
  assert.equal(await running(), CALLS, 'the calls ended too early');

  const row = (what, statistic) => ({
    what, value: statistic(samples.top), unit: 'ms', baseline: ['ps --json', statistic(samples.ps)], target: { value: 200 },
  });
  return [row('refresh with 1,000 live calls', median), row('the same, slowest', (all) => quantile(all, 1))];
}
