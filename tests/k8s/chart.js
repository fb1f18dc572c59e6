// docs/guide/kubernetes.md, from `helm install` to `helm uninstall`. Each test goes on from the one before.
import assert from 'node:assert/strict';
import { before, test } from 'node:test';
import { assertDenied, assertStopped, assertUntouched, reported, textOf } from '../guest/lib/index.js';
import { FORK_BOMB, MEMORY_HOG, connect, tokenIn } from './lib/client.js';
import { SLOW, restartsOf } from './lib/cluster.js';
import { printed } from './lib/manual.js';
import { restrictedServer } from './lib/server.js';
import { assertAttaches } from './plugin.js';

const [A, B] = ['team-a', 'team-b'];
const DAEMON = 'app.kubernetes.io/component=daemon';
const METRICS_TOKEN = '0123456789abcdef';
const FIND_DAEMON = 'pgrep --full "^/usr/bin/forkfence daemon"';
const PINS = 'find /sys/fs/bpf -path "*forkfence*"';
const lines = (text) => text.split('\n').slice(0, -1);

/** Removes what the earlier tests have left, the DaemonSet of daemonset.yaml among it. No controller does that here. */
async function clearNode(cluster) {
  for (const kind of ['deployments', 'replicasets', 'daemonsets'])
    await cluster.request(`../../apis/apps/v1/namespaces/default/${kind}`, { method: 'DELETE' });
  await cluster.ask('pods?gracePeriodSeconds=1', { method: 'DELETE' });
  await cluster.guest.until('sleep 2; ! pgrep forkfence', SLOW);
}

export function testChart(cluster) {
  const tokens = {};
  const daemonPod = async () => (await cluster().readyPodsBy(DAEMON, 1, 'forkfence'))[0];
  const podOf = async (app, namespace = A) => (await cluster().readyPods(app, 1, namespace))[0];
  const reread = ({ metadata }) => cluster().request(`namespaces/${metadata.namespace}/pods/${metadata.name}`);
  const toServer = (t, pod) => connect(t, cluster().guest, pod.status.podIP, 3000);
  const toSidecar = (t, pod) => connect(t, cluster().guest, pod.status.podIP, 8080, tokens[pod.metadata.namespace]);

  async function daemonLog() {
    const { metadata } = await daemonPod();
    const response = await fetch(`http://127.0.0.1:${cluster().proxyPort}/api/v1/namespaces/forkfence/pods/${metadata.name}/log`);
    assert.ok(response.ok);
    return response.text();
  }

  /** A client of a labelled pod, once the daemon's tap names its calls. */
  async function toTappedServer(t, pod) {
    const run = await toServer(t, pod);
    await cluster().until('a call to be named', async () => {
      await run('true', 'greet');
      return new RegExp(`"tool":"greet".*"pod":"${pod.metadata.name}"`).test(await daemonLog());
    });
    return run;
  }

  /** Waits until `kubectl logs` of the daemon has an event of the pod with these members, and gives it. */
  const logged = ({ metadata }, wanted) =>
    cluster().until(`${JSON.stringify(wanted)} of ${metadata.name}`, async () =>
      lines(await daemonLog())
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line))
        .find((event) => event.pod === metadata.name && Object.entries(wanted).every(([key, value]) => event[key] === value)));

  before(async () => {
    await clearNode(cluster());
    await cluster().output(printed('Install')[0]);
    for (const namespace of [A, B]) await cluster().createNamespace(namespace, 'restricted');
    const template = { metadata: { labels: { app: 'app' } }, spec: restrictedServer() };
    const app = { metadata: { name: 'app' }, spec: { selector: { matchLabels: { app: 'app' } }, template } };
    await cluster().post(`../../apis/apps/v1/namespaces/${A}/deployments`, app);
    await cluster().createPod('plain', restrictedServer(), A);
    await daemonPod();
  });

  test("RBAC and Pod Security are on, and the daemon's account has only what it needs", async () => {
    const withHostPath = { ...restrictedServer(), volumes: [{ name: 'socket', hostPath: { path: '/run/forkfence' } }] };
    await assert.rejects(cluster().createPod('host-path', withHostPath, A), /violates PodSecurity/);
    const rights = await cluster().output('kubectl auth can-i --list --namespace forkfence --as system:serviceaccount:forkfence:forkfence');
    const ofResources = lines(rights).slice(1).filter((line) => /^[a-z]/.test(line) && !line.startsWith('selfsubject'));
    assert.deepEqual(ofResources.map((line) => line.replace(/ +/g, ' ').trim()).sort(), [
      'configmaps [] [forkfence] [watch]', 'events [] [] [create]', 'pods [] [] [watch]',
    ]);
  });

  test('the options for Redis and the Prometheus Operator give a valid DaemonSet and valid rules', async () => {
    const values = 'redis.url=redis://redis,redis.passwordSecret=redis,metrics.tokenSecret=metrics,metrics.podMonitor.enabled=true,metrics.alerts.enabled=true';
    const render = (name) => `helm template forkfence deploy/helm/forkfence --namespace forkfence --set ${values} --show-only templates/${name}.yaml`;
    const applied = await cluster().output(`${render('daemonset')} | kubectl apply --server-side --force-conflicts --dry-run=server --output yaml -f -`);
    assert.match(applied, /- --counters=redis:\/\/redis\n +- --counters-password=/);
    assert.match(await cluster().output(render('monitoring')), /kind: PodMonitor\n[^]*name: "metrics", key: token/);
    const rules = await cluster().output(`${render('monitoring')} | sed -n '/^  groups:/,$s/^  //p' >rules.yaml; promtool check rules rules.yaml`);
    assert.match(rules, /SUCCESS: 12 rules found/);
  });

  test('a changed ceiling is loaded, and the daemon does not restart', async () => {
    const { metadata } = await daemonPod();
    await cluster().output(printed('The ceiling')[0]);
    // Any change to a pod makes the kubelet look at its volumes, which it otherwise does only once a minute.
    let round = 0;
    await cluster().until('the reload', async () => {
      await cluster().output(`kubectl annotate --overwrite --namespace forkfence pod ${metadata.name} round=${round++}`);
      return (await daemonLog()).includes('reloaded the policy');
    });
    const after = await daemonPod();
    assert.deepEqual([after.metadata.name, restartsOf(after)], [metadata.name, { forkfence: 0 }]);
  });

  test('a label has a fork bomb and a memory hog stopped and named, and the pod does not restart', async (t) => {
    const pod = await podOf('app');
    await cluster().output(printed('Fence a pod with a label')[0], { env: { NAMESPACE: A, POD: pod.metadata.name } });
    await logged(pod, { event: 'session.start', namespace: A, pod_container: 'server' });
    const run = await toTappedServer(t, pod);
    await run(FORK_BOMB, 'bomb');
    await logged(pod, { event: 'limit', tool: 'bomb', limit: 'processes', max: 48, action: 'kill' });
    assert.match(textOf(await run(MEMORY_HOG, 'hoard')), /signal=9/);
    await logged(pod, { event: 'limit', tool: 'hoard', limit: 'memory', max: 192 << 20, action: 'kill' });
    assert.deepEqual(restartsOf(await reread(pod)), { server: 0 });

    const stops = await cluster().until('the Events', async () => {
      const output = await cluster().output(`kubectl forkfence events --namespace ${A}`);
      return output.includes('stopped hoard') && output;
    });
    assert.match(stops, new RegExp(`Warning +CallStopped +pod/${pod.metadata.name} +forkfence: stopped bomb: it reached its limit of 48 processes`));
  });

  test('an unlabelled pod is untouched', async (t) => {
    const run = await toServer(t, await podOf('plain'));
    assert.equal(reported(await run('workload fork 100'), 'ran'), 100);
    assert.doesNotMatch(await daemonLog(), /plain/);
  });

  test("the plugin uses the node's daemon for attach, events and top", async (t) => {
    assert.doesNotMatch(await assertAttaches(t, cluster(), await podOf('plain')), /debug container/);
    await logged(await podOf('plain'), { event: 'limit', tool: 'hoard', pod_container: 'server', uid: 0 });
    const { name } = (await podOf('app')).metadata;
    const events = await cluster().output(`kubectl forkfence events -n ${A} ${name} -- --event limit`);
    assert.deepEqual(lines(events).map((line) => line.split(/ +/)[3]), ['bomb', 'hoard']);
    const top = cluster().startTerminal(`kubectl forkfence top -n ${A} ${name}`);
    t.after(top.kill);
    await cluster().until('the tree', () => top.output.includes(`${A}/${name}: server`) && top.output.includes('hoard'));
    top.stdin.write('q');
    assert.equal(await cluster().guest.within('top to exit', top.closed, SLOW.timeout), 0);
  });

  test('in a restricted namespace, the sidecar denies a call and tells the reason for a stop', async (t) => {
    for (const NAMESPACE of [A, B]) {
      await cluster().output(`rm -f tokens\n${printed('The sidecar')[0]}`, { env: { NAMESPACE } });
      tokens[NAMESPACE] = tokenIn(cluster().read('tokens'));
    }
    const pod = await podOf('mcp');
    const run = await toSidecar(t, pod);
    assertDenied(await run('true', 'delete_everything'));
    assertStopped(await run(FORK_BOMB), '48 processes');
    assertStopped(await run(MEMORY_HOG), 'memory limit of 256MiB');
    assertUntouched(await run('echo alive'));
    await logged(pod, { event: 'limit', limit: 'memory', name: 'mcp', namespace: A, pod_container: 'server' });
    assert.deepEqual(restartsOf(await reread(pod)), { forkfence: 0, server: 0 });
  });

  test('a second namespace has another ceiling, and can neither see nor stop the first', async (t) => {
    const [first, second] = [await podOf('mcp'), await podOf('mcp', B)];
    assertStopped(await toSidecar(t, second).then((run) => run(FORK_BOMB)), '24 processes');
    const inSecond = `kubectl exec --namespace ${B} ${second.metadata.name} -c forkfence -- forkfence`;
    const { sessions } = JSON.parse(await cluster().output(`${inSecond} ps --json`));
    assert.deepEqual([...new Set(sessions.map(({ pod }) => pod))], [second.metadata.name]);

    const { session } = await logged(first, { event: 'limit' });
    assert.match(await cluster().output(`! ${inSecond} kill ${session}`), /this pod has no session or call with that id/);
    assertUntouched(await toSidecar(t, first).then((run) => run('echo alive')));
  });

  test("limits hold while an upgrade replaces the daemon's pod", async (t) => {
    const [old, labelled, sidecar] = [await daemonPod(), await podOf('app'), await podOf('mcp')];
    const [direct, gated] = [await toServer(t, labelled), await toSidecar(t, sidecar)];
    const inFlight = gated(`: >/tmp/begun; until [ -e /tmp/go ]; do sleep 1; done; ${MEMORY_HOG}`);
    const inServer = (command) => `for pid in $(pgrep --full "^/bin/http-shell-server$"); do ${command} && exit; done; exit 1`;
    await cluster().guest.until(inServer('test -e /proc/$pid/root/tmp/begun'), SLOW);

    await cluster().guest.output(FIND_DAEMON);
    // With no scheduler, the next daemon's pod cannot start until the test lets it.
    await cluster().guest.output('systemctl freeze kube-scheduler', SLOW);
    await cluster().post('namespaces/forkfence/secrets', { metadata: { name: 'metrics' }, stringData: { token: METRICS_TOKEN } });
    await cluster().output(`${printed('Upgrade')[0].trim()} --set metrics.tokenSecret=metrics`);
    await cluster().guest.until(`sleep 2; ! ${FIND_DAEMON}`, SLOW);
    assert.match(textOf(await direct('workload -u /never fork 100')), /signal=9/);
    await cluster().guest.output(inServer('test -e /proc/$pid/root/tmp/begun && nsenter --target $pid --mount sh -c ": >/tmp/go"'), SLOW);
    await cluster().guest.until('sleep 1; ! pgrep --full "[/]tmp/begun"', SLOW);
    await cluster().guest.output('systemctl thaw kube-scheduler', SLOW);

    assertStopped(await inFlight, 'memory limit of 256MiB');
    assert.notEqual((await daemonPod()).metadata.name, old.metadata.name);
    assertStopped(await gated(FORK_BOMB), '48 processes');
    assert.deepEqual([restartsOf(await reread(labelled)), restartsOf(await reread(sidecar))], [{ server: 0 }, { forkfence: 0, server: 0 }]);
  });

  test('the metrics name the namespace, pod and container', async (t) => {
    const [daemon, { metadata }] = [await daemonPod(), await podOf('mcp')];
    const metrics = await cluster().guest.output(
      ['busybox', 'wget', '-qO-', '--header', `Authorization: Bearer ${METRICS_TOKEN}`, `http://${daemon.status.podIP}:9470/metrics`], SLOW);
    const labels = `namespace="${A}",pod="${metadata.name}",container="server"`;
    assert.ok(lines(metrics).includes(`forkfence_pod_stops_total{${labels}} 2`), metrics);
    assert.ok(lines(metrics).includes('forkfence_kubernetes_up 1'));
    t.diagnostic(`${lines(metrics).filter((line) => !line.startsWith('#')).length} series, ${metrics.length} bytes, for ${metrics.match(/^forkfence_pod_processes/gm).length} containers`);
  });

  test('limits hold in the old pod and in the new one during a rolling update', async (t) => {
    const old = await podOf('app');
    const change = { spec: { minReadySeconds: 590, template: { metadata: { labels: { forkfence: 'on' } } } } };
    await cluster().output(`kubectl patch --namespace ${A} deployment app --patch '${JSON.stringify(change)}'`);
    const pods = await cluster().readyPods('app', 2, A);
    const fresh = pods.find(({ metadata }) => metadata.name !== old.metadata.name);
    for (const pod of pods) assert.match(textOf(await toTappedServer(t, pod).then((run) => run('workload -u /never fork 100', 'crowd'))), /signal=9/);
    await logged(fresh, { event: 'limit', tool: 'crowd', max: 48 });
    // The probe took the entry point at its exec. One that a walk has found has process.found instead.
    assert.deepEqual((await logged(fresh, { event: 'process.exec' })).argv, ['/bin/http-shell-server', '0.0.0.0']);
  });

  test('an uninstall leaves no pinned probe, and the pods run on', async (t) => {
    // The controller that deletes a DaemonSet's pods is too costly to run all along.
    await cluster().guest.output(`systemd-run --quiet --unit collector --setenv GOGC=400 /opt/kubernetes/bin/kube-controller-manager \\
      --kubeconfig /root/kubeconfig --leader-elect=false --secure-port 0 --controllers garbagecollector`, SLOW);
    assert.notEqual(await cluster().guest.output(PINS), '');
    await cluster().output(printed('Uninstall')[0]);
    await cluster().guest.until(`sleep 2; ! ${FIND_DAEMON}`, SLOW);
    assert.equal(await cluster().guest.output(PINS), '');
    for (const pod of await cluster().readyPods('app', 2, A)) {
      const run = await toServer(t, pod);
      // The kernel detaches the programs one by one, while the daemon exits.
      await cluster().until('the limits to go', async () => reported(await run('workload fork 100'), 'ran') === 100);
      assert.deepEqual(restartsOf(await reread(pod)), { server: 0 });
    }
  });
}
