import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertDenied, assertStopped, assertUntouched, textOf } from '../guest/lib/index.js';
import { FORK_BOMB, MEMORY_HOG, connect, tokenIn } from './lib/client.js';
import { SLOW, isReady, restartsOf } from './lib/cluster.js';
import { printed } from './lib/manual.js';

const connectPod = (t, cluster, pod) => connect(t, cluster.guest, pod.status.podIP, 8080, tokenIn(cluster.read('tokens')));

async function connectService(t, cluster, endpoints) {
  const { clusterIP } = (await cluster.ask('services/mcp')).spec;
  await cluster.until('the rules of the Service', async () => {
    const rules = await cluster.guest.output('iptables-save -t nat');
    return rules.match(/default\/mcp.*-j DNAT/g)?.length === endpoints;
  });
  return connect(t, cluster.guest, clusterIP, 80, tokenIn(cluster.read('tokens')));
}

/** Changes the Deployment while it has no pod, which spares the guest a rolling update. */
async function redeploy(cluster, script, replicas) {
  await cluster.output('kubectl scale deployment mcp --replicas 0');
  await cluster.ask('pods?labelSelector=app%3Dmcp&gracePeriodSeconds=1', { method: 'DELETE' });
  await cluster.output(script);
  return cluster.readyPods('mcp', replicas);
}

export function testSidecar(cluster) {
  test('stops a fork bomb and a memory hog, and the pod stays Ready', async (t) => {
    const [before] = await cluster().readyPods('mcp');
    const run = await connectService(t, cluster(), 1);
    assertStopped(await run(FORK_BOMB), 'processes');
    assertStopped(await run(MEMORY_HOG), 'memory');
    assertUntouched(await run('echo alive'));

    const after = await cluster().ask(`pods/${before.metadata.name}`);
    assert.deepEqual(restartsOf(after), { forkfence: 0, server: 0 });
    assert.deepEqual(after.status.conditions, before.status.conditions);
    assert.match(await cluster().output('kubectl logs deployment/mcp'), /"event":"limit".*"limit":"memory"/);
  });

  test("holds calls together to 75% of the limit of the server's container", async (t) => {
    const [pod] = await cluster().readyPods('mcp');
    await connectPod(t, cluster(), pod).then((run) => run('true'));
    const { sessions } = JSON.parse(await cluster().output('kubectl exec deployment/mcp -- forkfence ps --json'));
    assert.equal(sessions[0].limits.memory_bytes, 384 << 20);
  });

  test("follows a restart of the server's container", async (t) => {
    const [{ metadata }] = await cluster().readyPods('mcp');
    await cluster().output('kubectl exec deployment/mcp -c server -- sh -c "kill \\$(busybox pidof http-shell-server)" || true');
    const pod = await cluster().until('the new server', async () => {
      const now = await cluster().ask(`pods/${metadata.name}`);
      return restartsOf(now).server === 1 && isReady(now) && now;
    });
    await cluster().guest.until(`sleep 1; busybox wget -qO- http://${pod.status.podIP}:8080/readyz`, SLOW);
    const run = await connectPod(t, cluster(), pod);
    assertStopped(await run(FORK_BOMB), 'processes');
    assert.equal(restartsOf(pod).forkfence, 0);
  });
}

export function testReplicas(cluster) {
  test('share a rate limit, and the Service keeps a session on its replica', async (t) => {
    const limit = (counter, max) => ({ limits: [{ counter, max, window: 'hour', scope: 'global' }] });
    const data = { 'policy.yaml': JSON.stringify({ tools: { counted: limit('few', 3), greet: limit('many', 1000) } }) };
    const [redis] = await cluster().readyPods('redis');
    await cluster().output('kubectl patch configmap mcp-policy --patch "$PATCH"', { env: { PATCH: JSON.stringify({ data }) } });
    // The cluster has no DNS.
    const spec = { template: { spec: { hostAliases: [{ ip: redis.status.podIP, hostnames: ['redis'] }] } } };
    const alias = `kubectl patch deployment mcp --patch '${JSON.stringify({ spec })}'`;
    const pods = await redeploy(cluster(), `${alias}\n${printed('Replicas')[0]}`, 2);

    const [first, second] = await Promise.all(pods.map((pod) => connectPod(t, cluster(), pod)));
    // The first connection can outlast the store's deadline under emulation.
    for (const run of [first, second]) await cluster().until('the store', async () => !(await run('true', 'greet')).isError);
    for (const run of [first, second, first]) assertUntouched(await run('true', 'counted'));
    assertDenied(await second('true', 'counted'), /rate limit/);

    const run = await connectService(t, cluster(), 2);
    const hosts = new Set();
    for (let call = 0; call < 10; call++) hosts.add(textOf(await run('busybox hostname')));
    assert.equal(hosts.size, 1);
  });
}

export function testDaemonSet(cluster) {
  test("fences a sidecar's server under the node's ceiling", async (t) => {
    await cluster().readyPods('forkfence');
    const script = `sed 's/processes: 64/processes: 1000/' deploy/kubernetes/sidecar.yaml >loose.yaml
      kubectl apply -f loose.yaml
      ${printed('The DaemonSet')[1]}
      kubectl scale deployment mcp --replicas 1`;
    const [pod] = await redeploy(cluster(), script, 1);
    const run = await connectPod(t, cluster(), pod);
    assertStopped(await run(FORK_BOMB), '256 processes');
    await cluster().guest.until(`grep '"limit":"processes"' /var/log/forkfence/audit.jsonl`, SLOW);
  });
}
