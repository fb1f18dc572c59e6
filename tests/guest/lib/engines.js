// Docker and Podman in the systemd guest, each with the image "test": busybox and the fixtures.
const ROOT = '/tmp/image';

export const SLOW = { timeout: 180_000 };
export const RUN = 'run --network none';

export async function startEngines(guest) {
  await guest.output(
    `set -e; usermod -aG docker other; systemctl start docker &
    mkdir -p ${ROOT}/bin ${ROOT}/tmp; cp /usr/local/bin/workload /usr/local/bin/shell-server /bin/busybox ${ROOT}/bin
    chroot ${ROOT} /bin/busybox --install -s /bin; tar -C ${ROOT} -cf ${ROOT}.tar .
    podman import --quiet ${ROOT}.tar test; wait; docker import ${ROOT}.tar test`,
    SLOW,
  );
}

export const stopEngines = (guest) => guest.output('systemctl stop docker.socket docker containerd', SLOW);

/** The ids of the containers that run or are about to again; with `all`, of those that exist. */
export const containers = async (guest, engine, { all = false } = {}) =>
  (await guest.output(`${engine} ps --quiet --no-trunc ${all ? '--all' : ''}`, SLOW)).split('\n').filter(Boolean);

export const removeAll = (guest, engine) => guest.output(`${engine} ps -aq | xargs -r ${engine} rm --force >/dev/null`, SLOW);
