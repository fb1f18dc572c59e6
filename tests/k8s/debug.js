import assert from 'node:assert/strict';
import { test } from 'node:test';
import { textOf } from '../guest/lib/index.js';
import { MEMORY_HOG, connect } from './lib/client.js';
import { NODE, SLOW, restartsOf } from './lib/cluster.js';
import { printed } from './lib/manual.js';

const CONTROL_C = '\x03';
const CROWD = 'for n in $(busybox seq 50); do sleep 7777 & done >/dev/null 2>&1';
const CROWD_SIZE = 'pgrep --count --full --exact "sleep 7777"';

/** A server with no forkfence beside it. */
export const startDebugTarget = (cluster) =>
  cluster.createPod('bare', {
    containers: [
      {
        name: 'server',
        image: 'your-mcp-server:1.0',
        args: ['0.0.0.0'],
        securityContext: { runAsUser: 1000 },
        resources: { limits: { memory: '512Mi' } },
      },
    ],
  });

const crowdSize = async (cluster) => Number((await cluster.guest.run(CROWD_SIZE)).stdout);

/** Starts a runaway, and then the debug container that `prepare` gives the script and the variables of. */
async function stopsOldAndNew(t, cluster, prepare) {
  const [pod] = await cluster.readyPods('bare');
  const run = await connect(t, cluster.guest, pod.status.podIP, 3000);
  await run(`(${CROWD}; wait) >/dev/null 2>&1 &`);
  await cluster.until('the runaway', async () => (await crowdSize(cluster)) === 50);

  const terminal = cluster.startTerminal(...(await prepare()));
  t.after(terminal.kill);
  await cluster.until('the old runaway to end', async () => (await crowdSize(cluster)) === 0);
  await cluster.until('a call to be named', async () => {
    await run('true', 'greet');
    return /greet pid \d+/.test(terminal.output);
  });

  assert.match(textOf(await run(MEMORY_HOG, 'hoard')), /signal=9/);
  await cluster.until('the stop to be shown', () => /hoard: memory over/.test(terminal.output));
  terminal.stdin.write(CONTROL_C);
  await cluster.until('the summary', () => terminal.output.includes('Preexisting processes'));
  assert.equal(await cluster.guest.within('kubectl to exit', terminal.closed, SLOW.timeout), 0);
  assert.match(terminal.output, /Preexisting processes: 51\. Preexisting jobs stopped: 1\./);

  assert.match(textOf(await run('workload fork 40')), /status=0/);
  assert.deepEqual(restartsOf(await cluster.ask('pods/bare')), { server: 0 });
}

export function testDebug(cluster) {
  test('on a pod, stops an earlier runaway, and names and stops a new one', (t) =>
    stopsOldAndNew(t, cluster(), () => [printed('Debug a pod')[0], { POD: 'bare', CONTAINER: 'server' }]));

  test('on a node, finds the pod, and does the same', (t) =>
    stopsOldAndNew(t, cluster(), async () => {
      const [list, attach] = printed('Debug a node');
      const listing = await cluster().output(list, { env: { NODE } });
      const row = listing.match(/^ *(\d+) .* bare .*http-shell-server/m);
      assert.ok(row, listing);
      return [attach, { NODE, PID: row[1] }];
    }));
}
