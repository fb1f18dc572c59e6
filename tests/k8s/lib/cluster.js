// Kubernetes in the systemd guest, and a shell on the host whose kubectl knows only that cluster.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FORKFENCE, ROOT, Scratch, waitFor } from '../../e2e/lib/index.js';
import { guestPart } from '../../guest/lib/index.js';
import { debian13Guest, systemdGuest } from '../../guest/lib/systemd.js';
import { tunnel } from './tunnel.js';

export const IMAGE = join(dirname(FORKFENCE), 'forkfence-image.tar');
export const NODE = 'guest';
export const SLOW = { timeout: 300_000 };

const FIXTURE_IMAGES = join(dirname(FORKFENCE), 'k8s');

/** The options of Guest.boot. The package is not installed: forkfence is there only as its image. */
function imageGuest({ kernel, disk, append }, images) {
  return {
    kernel,
    disk,
    append: `${append} tsc=reliable init_on_alloc=0`,
    memory: 4096,
    programs: [IMAGE, '/usr/bin/openssl', ...images.map((name) => join(FIXTURE_IMAGES, name))],
    qemu: ['-drive', `file=${guestPart('kubernetes')}/disk.img,format=raw,if=virtio,readonly=on`],
  };
}

export const clusterGuest = () => ({
  ...imageGuest(systemdGuest(), readdirSync(FIXTURE_IMAGES).filter((name) => name.endsWith('.tar'))),
  prepare: (guest) => guest.output(['bash', '-c', readFileSync(new URL('start-cluster', import.meta.url), 'utf8')], SLOW),
});

/** Debian 13, with Compose and no cluster. */
export const composeGuest = () => ({
  ...imageGuest(debian13Guest(), ['server.tar']),
  prepare: (guest) => guest.output('mkdir -p /opt/kubernetes && mount -o ro /dev/vdb /opt/kubernetes', SLOW),
});

export class Cluster {
  kubectl = join(guestPart('kubernetes'), 'kubectl');
  close = () => {};
  #api;
  #scratch = new Scratch();
  #env = {
    PATH: `${dirname(this.kubectl)}:${join(ROOT, 'deploy/kubectl')}:${join(ROOT, 'build/tools')}:${process.env.PATH}`,
    HOME: this.#scratch.path('.'),
    KUBECONFIG: this.#scratch.path('kubeconfig'),
  };

  /** Call `close` afterwards, even if this fails. */
  async connect(guest) {
    this.guest = guest;
    const config = await guest.output('cat /root/kubeconfig');
    writeFileSync(this.#env.KUBECONFIG, config.replace(':6443', `:${await tunnel(guest, '127.0.0.1', 6443)}`));
    symlinkSync(join(ROOT, 'deploy'), this.#scratch.path('deploy'));
    // One lasting connection for all our questions, since a handshake costs the guest more than an answer.
    const proxy = this.start('exec kubectl proxy --port 0');
    this.close = proxy.kill;
    this.proxyPort = Number(await waitFor('kubectl proxy', () => proxy.output.match(/127\.0\.0\.1:(\d+)/)?.[1], SLOW.timeout));
    this.#api = `http://127.0.0.1:${this.proxyPort}/api/v1`;
    await guest.output('timeout 280 sh -c "until [ -e /run/cluster-started ]; do sleep 2; done"', SLOW);
    await this.until('the node', async () => {
      const response = await fetch(`${this.#api}/nodes/${NODE}`);
      return response.ok && isReady(await response.json());
    });
    await this.#addAccount('default');
  }

  /** No controller makes these here. With no token, a pod costs the guest less. */
  #addAccount(namespace) {
    return this.post(`namespaces/${namespace}/serviceaccounts`, { metadata: { name: 'default' }, automountServiceAccountToken: false });
  }

  /** `level` is that of Pod Security. */
  async createNamespace(name, level = 'privileged') {
    await this.post('namespaces', { metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': level } } });
    await this.#addAccount(name);
  }

  /** Starts a shell script in a directory that has deploy/. `output` grows, and `closed` gives the status. */
  start(script, env = {}) {
    const child = spawn('setpriv', ['--pdeathsig', 'KILL', 'bash', '-ec', script], {
      cwd: this.#env.HOME,
      env: { ...this.#env, ...env },
    });
    const closed = new Promise((resolve) => child.on('close', resolve));
    const command = { stdin: child.stdin, output: '', closed, kill: () => child.kill('SIGKILL') };
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (command.output += text));
    return command;
  }

  /** The same on a terminal. */
  startTerminal(script, env) {
    return this.start('exec script --quiet --return --command "stty cols 200 rows 50; $SCRIPT" /dev/null', {
      ...env,
      SCRIPT: script,
      SHELL: '/bin/bash',
    });
  }

  /** The output of a script that must succeed. */
  async output(script, { input = '', env } = {}) {
    const command = this.start(script, env);
    command.stdin.end(input);
    assert.equal(await this.guest.within(script, command.closed, SLOW.timeout), 0, `${script} failed:\n${command.output}`);
    return command.output;
  }

  read(file) {
    return this.#scratch.read(file);
  }

  /** Asks the API about a path, such as `namespaces/NAME/pods`. */
  async request(path, options) {
    const response = await fetch(`${this.#api}/${path}`, options);
    const text = await response.text();
    assert.ok(response.ok, `${path}: ${text}`);
    return JSON.parse(text);
  }

  /** The same for a path of the default namespace, such as `pods/NAME`. */
  ask(path, options) {
    return this.request(`namespaces/default/${path}`, options);
  }

  post(path, object) {
    return this.request(path, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(object) });
  }

  createPod(name, spec, namespace = 'default') {
    return this.post(`namespaces/${namespace}/pods`, { metadata: { name, labels: { app: name } }, spec });
  }

  /** Asks seldom, since each question costs the guest dearly. A failure shows the pods and their logs. */
  async until(what, condition) {
    try {
      return await waitFor(what, async () => (await condition()) || sleep(2000), SLOW.timeout);
    } catch (error) {
      const state = await this.guest.run('tail -n 20 /var/log/pods/*/*/*.log; journalctl -n 30; dmesg | tail -n 150');
      throw new Error(`${error.message}\n${state.stdout}`, { cause: error });
    }
  }

  /** Waits until the pods with this label `app` are `count`, and all Ready. */
  readyPods(app, count = 1, namespace = 'default') {
    return this.readyPodsBy(`app=${app}`, count, namespace);
  }

  readyPodsBy(selector, count, namespace) {
    return this.until(`${count} ready of ${selector} in ${namespace}`, async () => {
      const { items } = await this.request(`namespaces/${namespace}/pods?labelSelector=${encodeURIComponent(selector)}`);
      const pods = items.filter((pod) => !pod.metadata.deletionTimestamp);
      return pods.length === count && pods.every(isReady) && pods;
    });
  }
}

export const isReady = (object) => object.status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

export const restartsOf = (pod) =>
  Object.fromEntries([...(pod.status.initContainerStatuses ?? []), ...pod.status.containerStatuses].map(({ name, restartCount }) => [name, restartCount]));
