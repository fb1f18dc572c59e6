// A daemon with --node, against the stand-in of lib/node.js.
import assert from 'node:assert/strict';
import { before, test } from 'node:test';
import { GuestSession, assertStopped, assertUntouched, describeGuest, reported, waitFor } from './lib/index.js';
import { API_URL, Node } from './lib/node.js';

const AUDIT = '/tmp/audit.jsonl';
const CEILING = '/tmp/ceiling.json';
const TOKEN = '0123456789abcdef';
const ON = { forkfence: 'on' };
const SIDECAR = { forkfence: 'sidecar' };
const CONFIG_MAP = { uid: 'ceiling', name: 'ceiling' };
const STORM = 'for i in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 600 & done; wait';
const PATIENCE_MS = 120_000;

const ceiling = {
  resources: { call: { processes: 8 }, session: { processes: 40 } },
  fence: [{ pods: { labels: ON } }, { pods: { namespaces: ['all'] } }],
  overrides: [{ namespaces: ['strict'], resources: { call: { processes: 4 } } }],
};

const lines = (text) => text.split('\n').slice(0, -1);

function testPods(guest, isThorough) {
  let node;
  let daemon;

  const said = (text) => waitFor(text, () => daemon.output.stderr.includes(text), PATIENCE_MS)
    .catch(() => assert.fail(`no "${text}": ${daemon.output.stderr}`));
  const eventsOf = async ({ metadata }, kind) =>
    lines(await guest().output(`cat ${AUDIT}`)).map(JSON.parse).filter(({ event, pod }) => event === kind && pod === metadata.name);
  const eventOf = (pod, kind, index = 0) => waitFor(`${kind} of ${pod.metadata.name}`, async () => (await eventsOf(pod, kind))[index], PATIENCE_MS)
    .catch((error) => assert.fail(`${error.message}: ${daemon.output.stderr}`));
  const sessions = async (...flags) => JSON.parse(await guest().output(['forkfence', 'ps', '--json', ...flags])).sessions;
  const metrics = () => guest().output(['wget', '-qO-', '--header', `Authorization: Bearer ${TOKEN}`, 'http://127.0.0.1:9470/metrics']);

  async function startDaemon() {
    daemon = guest().spawn([
      'forkfence', 'daemon', '--state', '/tmp/state', '--audit', AUDIT, '--audit-copy', '/proc/self/fd/1', '--policy', CEILING,
      '--watch-policy', '--node', 'guest', '--api-server', API_URL, '--unload-with', 'forkfence/ceiling',
      '--listen', '9470', '--metrics-token', '/tmp/token']);
    await said('ready on');
  }

  /** Once this returns, the daemon has handled every earlier change, because a later pod has got its socket. */
  async function settle() {
    const marker = await node.makePod('marker', 'marker', SIDECAR);
    await node.put(marker.metadata);
    await guest().until(`test -S ${marker.socket}`);
    await node.remove(marker.metadata);
  }

  async function addPod(...args) {
    const pod = await node.makePod(...args);
    await node.put(pod.metadata);
    await settle();
    return pod;
  }

  /** A stdio server as a container's entry point. If its pod has the label, this waits until its calls are named. */
  async function startServer(t, pod, options) {
    const container = await node.container(pod, 'server', options);
    const server = guest().spawn([...container.prefix, 'shell-server']);
    let id = 0;
    t.after(() => server.kill());
    async function call(name, command) {
      const mark = `"id":${++id},`;
      server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params: { arguments: { command }, name } })}\n`);
      const line = await waitFor(`the answer to ${name}`, () => lines(server.output.stdout).find((text) => text.includes(mark)), PATIENCE_MS);
      return JSON.parse(line).result;
    }
    await waitFor('a call to be named', async () => {
      await call('greet', 'true');
      return pod.metadata.labels !== ON || (await eventsOf(pod, 'call.end')).length;
    }, PATIENCE_MS);
    return { ...container, call };
  }

  before(async () => {
    node = await Node.start(guest());
    await node.put(CONFIG_MAP, 'configmaps');
    await guest().write(CEILING, JSON.stringify(ceiling));
    await guest().output(`umask 077; echo ${TOKEN} >/tmp/token`);
    await startDaemon();
  });

  for (const systemd of [false, true]) {
    test(`a labelled pod's call is stopped and named, with the cgroups of ${systemd ? 'systemd' : 'cgroupfs'}`, async (t) => {
      const pod = await addPod('team', systemd ? 'second' : 'first', ON, { systemd });
      const server = await startServer(t, pod);
      await server.call('storm', STORM);
      const { namespace, pod_container, name, tool, max, action } = await eventOf(pod, 'limit');
      assert.deepEqual([namespace, pod_container, name, tool, max, action], ['team', 'server', 'server', 'storm', 8, 'kill']);
    });
  }

  test('a pod that was running is taken when it is labelled, without its execs, and lifted when the label goes', async (t) => {
    const pod = await addPod('team', 'late');
    const server = await startServer(t, pod);
    const exec = guest().spawn([...server.prefix, 'sleep', '600']);
    t.after(() => exec.kill());
    await guest().until(`grep -x sleep /proc/${await exec.started}/comm`);
    assert.equal(reported(await server.call('fork', 'workload fork 20'), 'ran'), 20);

    await node.put({ ...pod.metadata, labels: ON });
    await eventOf(pod, 'session.start');
    assert.equal(reported(await guest().output([...server.prefix, 'workload', 'fork', '50']), 'ran'), 50);
    const [session, ...others] = await sessions('--pod', 'team/late');
    assert.deepEqual([session.fenced_as, session.usage.processes, others], ['server', 1, []]);

    await node.put(pod.metadata);
    assert.equal((await eventOf(pod, 'session.end')).reason, 'lifted');
    assert.equal(reported(await server.call('fork', 'workload fork 50'), 'ran'), 50);
  });

  if (!isThorough) return;

  test('a stop is an Event on the pod, a metric, a line on stdout, and found by --pod', async () => {
    const [event] = await waitFor('the Events', () => node.events().then((all) => all.length === 2 && all));
    assert.deepEqual([event.involvedObject.name, event.involvedObject.fieldPath, event.reason], ['first', 'spec.containers{server}', 'CallStopped']);
    assert.match(event.message, /stopped storm: .* 8 processes/);
    assert.match(await metrics(), /^forkfence_pod_stops_total\{namespace="team",pod="first",container="server"\} 1$/m);
    assert.match(await metrics(), /^forkfence_kubernetes_up 1$/m);
    assert.match(daemon.output.stdout, /"event":"limit".*"pod":"first"/);
    const found = await guest().output(['forkfence', 'events', '--json', '--event', 'limit', '--pod', 'team/second']);
    assert.deepEqual(lines(found).map((line) => JSON.parse(line).pod), ['second']);
  });

  test("an entry point's first act is fenced", async () => {
    const container = await node.container(await addPod('all', 'eager'), 'app');
    const { stdout } = await guest().run([...container.prefix, 'workload', 'fork', '100']);
    assert.ok(!(reported(stdout, 'ran') >= 40), stdout);
    assert.equal((await eventOf({ metadata: { name: 'eager' } }, 'limit')).max, 40);
  });

  test("a call dies at 75% of its container's memory, but a server that needs more lives", async (t) => {
    const pod = await addPod('team', 'small', ON);
    const server = await startServer(t, pod, { memory: '200M' });
    await server.call('hoard', 'exec workload allocate 400');
    const { tool, limit, level, max } = await eventOf(pod, 'limit');
    assert.deepEqual([tool, limit, level, max], ['hoard', 'memory', 'session', 150 << 20]);

    const large = await node.container(pod, 'cache', { memory: '200M' });
    const cache = guest().spawn([...large.prefix, 'sh', '-c', 'read go; exec workload allocate 185']);
    await eventOf(pod, 'session.start', 1);
    cache.stdin.end('\n');
    assert.equal((await guest().within('the allocation', cache.closed)).status, 0);
    await eventOf(pod, 'session.end');
    assert.equal((await eventsOf(pod, 'limit')).length, 1);
    assert.match(await guest().output(`cat ${pod.cgroup}/memory.events`), /^oom_kill 0$/m);
  });

  test('a namespace has its override, and a changed ceiling is loaded with no signal', async (t) => {
    const pod = await addPod('strict', 'bound', ON);
    const server = await startServer(t, pod);
    await server.call('storm', STORM);
    assert.equal((await eventOf(pod, 'limit')).max, 4);
    await guest().write(`${CEILING}.new`, JSON.stringify(ceiling).replace('"processes":4}', '"processes":5}'));
    await guest().output(`mv ${CEILING}.new ${CEILING}`);
    await said('reloaded the policy');
    await server.call('storm', STORM);
    assert.equal((await eventOf(pod, 'limit', 1)).max, 5);
  });

  test("a sidecar is its pod even as root, and reaches no other pod's sessions or processes", async (t) => {
    const [left, right] = [await addPod('all', 'left', SIDECAR), await addPod('all', 'right', SIDECAR)];
    const [inLeft, inRight] = [await node.container(left, 'gate'), await node.container(right, 'gate')];
    const session = await GuestSession.open(t, guest(), { prefix: inLeft.prefix, flags: ['--socket', left.socket], audit: false });
    const ask = (pod, container, words) => guest().run([...container.prefix, 'forkfence', words[0], '--socket', pod.socket, ...words.slice(1)]);
    assertStopped(await session.run(STORM), '8 processes');

    const [own, ...more] = JSON.parse((await ask(left, inLeft, ['ps', '--json'])).stdout).sessions;
    assert.deepEqual([own.pod, own.pod_container, own.fenced_as, more], ['left', 'gate', undefined, []]);
    assert.deepEqual(JSON.parse((await ask(right, inRight, ['ps', '--json'])).stdout).sessions, []);
    assert.notEqual((await ask(right, inRight, ['kill', own.id])).status, 0);
    assert.match((await ask(right, inRight, ['events'])).stderr, /a pod may not ask for "events"/);

    const outsider = guest().spawn(['sleep', '600']);
    t.after(() => outsider.kill());
    const proxy = ['proxy', '--listen', '127.0.0.1:8080', '--upstream', 'http://127.0.0.1:3000', '--pid', `${await outsider.started}`];
    assert.match((await ask(right, inRight, proxy)).stderr, /a pod may fence only its own processes/);
    assertUntouched(await session.run('true'));
  });

  test("a call that only --observe denies is not among its pod's denials", async (t) => {
    const pod = await addPod('team', 'trial', SIDECAR);
    const { prefix } = await node.container(pod, 'gate');
    const policy = { default: 'deny' };
    const session = await GuestSession.open(t, guest(), { prefix, policy, flags: ['--socket', pod.socket, '--observe'], audit: false });
    assertUntouched(await session.run('true'));
    assert.equal((await eventOf(pod, 'call.start')).decision, 'deny');
    const counts = (await metrics()).match(/^forkfence_pod_(calls|denials)_total\{[^}]*pod="trial".*/gm);
    assert.deepEqual(counts.map((line) => line.at(-1)), ['1', '0']);
  });

  test('a link in place of its socket makes the daemon touch nothing else', async () => {
    const pod = await addPod('team', 'linker', SIDECAR);
    await guest().output(`umask 077; echo secret >/tmp/secret; ln -s /tmp/secret ${pod.socket}.new; mv ${pod.socket}.new ${pod.socket}`);
    await guest().until(`test -S ${pod.socket} && ! test -L ${pod.socket}`);
    assert.equal(await guest().output('stat -c %a /tmp/secret; cat /tmp/secret'), '600\nsecret\n');
  });

  test("a label ends an operator's attach, and then fences the pod", async (t) => {
    const pod = await addPod('team', 'watched');
    const server = await startServer(t, pod);
    const attach = guest().spawn(['forkfence', 'attach', '--container', `containerd://${server.id}`]);
    t.after(() => attach.kill());
    await waitFor('the attach', () => attach.output.stderr.includes('attached to'), PATIENCE_MS);
    await node.put({ ...pod.metadata, labels: ON });
    assert.match((await guest().within('the attach to end', attach.closed)).stderr, /a rule of the ceiling now fences this pod/);
    assert.equal((await eventOf(pod, 'session.start', 1)).fenced_as, 'server');
  });

  test('a static pod is refused aloud', async () => {
    const { metadata } = await node.makePod('all', 'static');
    await node.put({ ...metadata, annotations: { 'kubernetes.io/config.mirror': '0' } });
    await said('pod all/static is not fenced: it is a static pod');
  });

  test('a watch that has lost its history starts over', async (t) => {
    const pod = await addPod('team', 'unseen');
    await startServer(t, pod);
    await node.putUnseen({ ...pod.metadata, labels: ON });
    await eventOf(pod, 'session.start');
    assert.doesNotMatch(daemon.output.stderr, /trying again/);
  });

  test('an error in a watch is logged and shows in the metrics, and a pod that went meanwhile is forgotten', async () => {
    const pod = await addPod('team', 'vanishing', SIDECAR);
    await node.forbid(true);
    await node.removeUnseen(pod.metadata, { code: 500, message: 'etcd is unwell' });
    await said('new pods are not fenced, and their sidecars get no socket: etcd is unwell');
    assert.match(await metrics(), /^forkfence_kubernetes_up 0$/m);
    await node.forbid(false);
    await guest().until(`! forkfence ps --socket ${pod.socket}`);
    assert.match(await metrics(), /^forkfence_kubernetes_up 1$/m);
  });

  test("a deleted pod keeps its limits until it ends, and then its series go", async (t) => {
    const pod = await addPod('brief', 'brief', ON);
    const server = await startServer(t, pod);
    await node.remove(pod.metadata);
    await settle();
    await server.call('storm', STORM);
    assert.equal((await eventOf(pod, 'limit')).max, 8);
    assert.match(await metrics(), /pod="brief"/);
    await guest().output(`echo 1 >${pod.cgroup}/cgroup.kill`);
    await waitFor('the series to go', async () => !(await metrics()).includes('pod="brief"'), PATIENCE_MS);
  });

  test('with no daemon, and then with no API server, a known pod is fenced and a sidecar comes back', async (t) => {
    const [known, beside] = [await addPod('team', 'known', ON), await addPod('team', 'beside', SIDECAR)];
    const flags = ['--socket', beside.socket, '--daemon-wait', '2m'];
    const session = await GuestSession.open(t, guest(), { prefix: (await node.container(beside, 'gate')).prefix, flags, audit: false });
    daemon.kill('SIGTERM');
    await daemon.exited;
    const container = await node.container(known, 'app');
    const early = guest().spawn([...container.prefix, 'sh', '-c', 'workload fork 100; echo done; exec sleep 600']);
    t.after(() => early.kill());
    await waitFor('the forks', () => early.output.stdout.includes('done'), PATIENCE_MS);
    assert.equal(reported(early.output.stdout, 'ran'), 38);

    await node.forbid(true);
    await startDaemon();
    await said('new pods are not fenced, and their sidecars get no socket: the API server answered with HTTP 403: not for you');
    assert.equal((await eventOf(known, 'session.start')).pod_container, 'app');
    assertStopped(await session.run(STORM), '8 processes');
    assert.equal((await eventOf(beside, 'limit')).pod_container, 'gate');
    await node.forbid(false);
    await said('the API server answers again');
  });

  test('once its ConfigMap is gone, the daemon leaves no probe, and what it fenced runs on', async (t) => {
    const server = await startServer(t, await addPod('team', 'last', ON));
    await node.remove(CONFIG_MAP, 'configmaps');
    await said('the ConfigMap of --unload-with is gone');
    daemon.kill('SIGTERM');
    assert.equal((await daemon.exited).status, 0);
    assert.equal(await guest().output('find /sys/fs/bpf -path "*forkfence*"'), '');
    await guest().output('! test -e /tmp/state/last-good-policy');
    await waitFor('the limits to go', async () => reported(await server.call('fork', 'workload fork 50'), 'ran') === 50, PATIENCE_MS);
  });
}

for (const kernel of ['6.1', '7'])
  describeGuest(`pods on Linux ${kernel}`, { kernel }, (guest) => testPods(guest, kernel === '6.1'));
