// The real mcp-server-kubernetes under policies/kubernetes.json. It runs on the host, and makes Pods in the cluster.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertDenied } from '../e2e/lib/result.js';
import { Host } from '../servers/lib/host.js';
import { Kubernetes, podArguments } from '../servers/lib/kubernetes.js';

const NAMESPACES = ['left', 'right'];

/** Each as `NAMESPACE/NAME`. */
async function podsOf(cluster) {
  const lists = await Promise.all(NAMESPACES.map((namespace) => cluster.request(`namespaces/${namespace}/pods`)));
  return lists.flatMap(({ items }) => items.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
}

async function checkLedger(t, cluster) {
  for (const name of NAMESPACES) await cluster.createNamespace(name);
  const host = await Host.open(t, new Kubernetes(cluster));
  const [lasting, brief, idling] = await Promise.all([{ max_live: 2 }, { ttl: '100ms' }, { idle_ttl: '5s' }].map((each) => host.session(each)));
  const create = (session, name, namespace) => session.succeed('kubectl_create', podArguments(name, namespace));
  const destroyed = [];
  const assertAlsoDestroyed = (...more) => {
    destroyed.push(...more);
    return host.assertDestroyed(destroyed);
  };

  await t.test('ttl deletes its Pod, and not one of that name in another namespace', async () => {
    await create(lasting, 'web', 'right');
    await create(brief, 'web', 'left');
    await assertAlsoDestroyed('web,namespace=left ttl');
    assert.deepEqual(await podsOf(cluster), ['right/web']);
  });

  await t.test('max_live holds, and a delete frees the slot of its own namespace', async () => {
    await create(lasting, 'web', 'left');
    assertDenied(await lasting.call('kubectl_create', podArguments('third', 'left')), /max_live/);
    await lasting.succeed('kubectl_delete', { resourceType: 'pod', name: 'web', namespace: 'right', force: true });
    await assertAlsoDestroyed('web,namespace=right agent');
    await create(lasting, 'third', 'left');
    assert.deepEqual(await podsOf(cluster), ['left/third', 'left/web']);
  });

  await t.test('after SIGKILL of the client the cluster has none of its Pods', async () => {
    // One has been deleted by somebody else, which gone_if must recognise.
    await cluster.request('namespaces/left/pods/third', { method: 'DELETE' });
    await lasting.killClient();
    assert.deepEqual(await podsOf(cluster), []);
    await assertAlsoDestroyed('third,namespace=left session_end', 'web,namespace=left session_end');
  });

  await t.test('idle_ttl deletes the idle Pod, and not an older one that is in use', async () => {
    await create(idling, 'busy', 'left');
    await idling.repeatDuring('kubectl_get', { resourceType: 'pod', name: 'busy', namespace: 'left' }, async () => {
      await create(idling, 'idle', 'left');
      await assertAlsoDestroyed('idle,namespace=left idle_ttl');
      assert.deepEqual(await podsOf(cluster), ['left/busy']);
    });
  });
}

export function testServer(cluster) {
  test('mcp-server-kubernetes under its ready policy', (t) => checkLedger(t, cluster()));
}
