// A stand-in for a node of Kubernetes in a small guest: an API server made of files, and a runtime made of cgroups.
// tests/k8s has the real ones. This reaches the other kernels, and the faults that a real cluster does not show at will.
import { randomUUID } from 'node:crypto';

const API = '/tmp/api';
export const API_URL = 'http://127.0.0.1:8001';

// A change's version is the number of its line.
const SERVE = `#!/bin/sh
cd ${API}
read -r method path _
while read -r name value && [ -n "$value" ]; do [ "$name" != Content-Length: ] || length=\${value%?}; done
echo "$method $path" >>requests
kind=\${path%%\\?*} && kind=\${kind##*/}
[ "$method" = GET ] || echo "$(head -c "$length")" >>"$kind"
if [ -e forbidden ]; then exec printf 'HTTP/1.1 403 Forbidden\\r\\nConnection: close\\r\\n\\r\\n{"message":"not for you"}'; fi
printf 'HTTP/1.1 200 OK\\r\\nConnection: close\\r\\n\\r\\n'
[ "$method" = GET ] || exit
version=\${path##*=}
if [ "$version" = 0 ]; then
  census=$(cat "$kind.census") && echo "$census"
  version=$(echo "$census" | tail -n 1 | tr -dc 0-9)
fi
exec tail -f -n "+$((version + 1))" "$kind.changes"`;

export class Node {
  #objects = { pods: new Map(), configmaps: new Map() };
  #versions = { pods: 0, configmaps: 0 };

  static async start(guest) {
    const node = Object.assign(new Node(), { guest });
    await guest.output(`ip link set lo up; mkdir -p ${API} /var/lib/kubelet/pods; mount -t tmpfs kubelet /var/lib/kubelet
      mkdir /var/lib/kubelet/pods; echo '+memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
      cd ${API}; touch events pods.changes configmaps.changes`);
    await guest.write(`${API}/serve`, SERVE);
    for (const kind of Object.keys(node.#objects)) await node.#writeCensus(kind);
    guest.spawn(`chmod +x ${API}/serve; exec nc -ll -p 8001 -e ${API}/serve`);
    await guest.until('grep -i :1f41 /proc/net/tcp /proc/net/tcp6');
    return node;
  }

  async #writeCensus(kind) {
    const events = [...this.#objects[kind].values()].map((metadata) => ({ type: 'ADDED', object: { metadata: { ...metadata, resourceVersion: '1' } } }));
    events.push({ type: 'BOOKMARK', object: { metadata: { resourceVersion: `${this.#versions[kind]}` } } });
    await this.guest.write(`${API}/next`, events.map((event) => `${JSON.stringify(event)}\n`).join(''));
    await this.guest.output(`mv ${API}/next ${API}/${kind}.census`);
  }

  async #announce(kind, event) {
    await this.#writeCensus(kind);
    await this.guest.output(`cat >>${API}/${kind}.changes`, { input: `${JSON.stringify(event)}\n` });
  }

  #change(kind, type, metadata) {
    return this.#announce(kind, { type, object: { metadata: { ...metadata, resourceVersion: `${++this.#versions[kind]}` } } });
  }

  /** Adds or changes an object. */
  put(metadata, kind = 'pods') {
    this.#objects[kind].set(metadata.uid, metadata);
    return this.#change(kind, 'MODIFIED', metadata);
  }

  remove(metadata, kind = 'pods') {
    this.#objects[kind].delete(metadata.uid);
    return this.#change(kind, 'DELETED', metadata);
  }

  /** Changes a pod without telling of it, and then ends the watch as a server does that has lost its history. */
  putUnseen(metadata) {
    this.#objects.pods.set(metadata.uid, metadata);
    this.#versions.pods++;
    return this.#announce('pods', { type: 'ERROR', object: { kind: 'Status', code: 410 } });
  }

  /** Removes a pod without telling of it, and then ends the watch with this error. */
  removeUnseen(metadata, status) {
    this.#objects.pods.delete(metadata.uid);
    this.#versions.pods++;
    return this.#announce('pods', { type: 'ERROR', object: status });
  }

  forbid(is) {
    return this.guest.output(`${is ? 'touch' : 'rm'} ${API}/forbidden`);
  }

  /** The Events that have been posted. */
  async events() {
    return (await this.guest.output(`cat ${API}/events`)).split('\n').slice(0, -1).map((line) => JSON.parse(line));
  }

  /** Makes what the kubelet would, for a pod that the API server does not know yet. */
  async makePod(namespace, name, labels = {}, { systemd = false } = {}) {
    const metadata = { uid: randomUUID(), namespace, name, labels };
    const directory = `/var/lib/kubelet/pods/${metadata.uid}`;
    const cgroup = `/sys/fs/cgroup/${systemd ? `kubepods-pod${metadata.uid.replaceAll('-', '_')}.slice` : `pod${metadata.uid}`}`;
    const volume = `${directory}/volumes/kubernetes.io~empty-dir/forkfence-socket`;
    await this.guest.output(`mkdir -p ${cgroup} ${volume}; ln -s ${volume} /tmp/${metadata.uid}; echo '+memory +pids' >${cgroup}/cgroup.subtree_control`);
    return { metadata, directory, cgroup, socket: `/tmp/${metadata.uid}/socket` };
  }

  /**
   * The words that run a command in a container, as a runtime would: the first as its entry point, and later ones as
   * execs. Everything before the final exec happens outside the container's cgroup or in the runtime's own mounts.
   */
  async container(pod, name, { memory = 'max' } = {}) {
    const id = randomUUID().replaceAll('-', '');
    const [cgroup, log] = [`${pod.cgroup}/${id}`, `${pod.directory}/containers/${name}/log`];
    await this.guest.output(`mkdir -p ${cgroup} $(dirname ${log}); touch ${log} /tmp/termination-log; echo ${memory} >${cgroup}/memory.max`);
    const enter = `mount --bind ${log} /tmp/termination-log && echo $$ >${cgroup}/cgroup.procs && exec "$@"`;
    return { id, prefix: ['unshare', '--mount', 'sh', '-c', enter, 'runtime'] };
  }
}
