import assert from 'node:assert/strict';
import { test } from 'node:test';
import { reported, textOf } from '../guest/lib/index.js';
import { MEMORY_HOG, connect } from './lib/client.js';
import { SLOW, restartsOf } from './lib/cluster.js';
import { printed } from './lib/manual.js';
import { restrictedServer } from './lib/server.js';

const CONTROL_C = '\x03';

/** Runs the manual's `kubectl forkfence attach` on a pod that is not fenced. Gives what the terminal has shown. */
export async function assertAttaches(t, cluster, { metadata, status }) {
  const run = await connect(t, cluster.guest, status.podIP, 3000);
  const terminal = cluster.startTerminal(printed('The kubectl plugin')[1], { NAMESPACE: metadata.namespace, POD: metadata.name });
  t.after(terminal.kill);
  await cluster.until('a call to be named', async () => {
    await run('true', 'greet');
    return /greet pid \d+/.test(terminal.output);
  }).catch((error) => assert.fail(`${error.message}\nthe terminal:\n${terminal.output}`));
  assert.match(textOf(await run(MEMORY_HOG, 'hoard')), /signal=9/);
  await cluster.until('the stop to be shown', () => /hoard: memory over/.test(terminal.output));

  terminal.stdin.write(CONTROL_C);
  assert.equal(await cluster.guest.within('kubectl to exit', terminal.closed, SLOW.timeout), 0);
  assert.equal(reported(await run('workload fork 40'), 'ran'), 40);
  assert.deepEqual(restartsOf(await cluster.request(`namespaces/${metadata.namespace}/pods/${metadata.name}`)), { server: 0 });
  return terminal.output;
}

export function testPluginWithoutDaemon(cluster) {
  test('the plugin attaches to a pod with runAsNonRoot, where no chart is installed', async (t) => {
    await cluster().createPod('non-root', restrictedServer());
    const [pod] = await cluster().readyPods('non-root');
    assert.match(await assertAttaches(t, cluster(), pod), /adds a debug container/);
  });
}
