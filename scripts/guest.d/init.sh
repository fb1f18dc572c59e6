#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a guest. It starts the agent or, given a disk, that disk's systemd, which starts it.
set -e
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
for module in /modules/*; do
    insmod "$module" || true # one that this CPU cannot use has a generic twin
done

# A disk without a system stays mounted, for data.
[ ! -b /dev/vda ] || mount -t ext4 /dev/vda /disk
if [ -d /disk/etc ]; then
    mkdir -p /disk/usr/local/bin /disk/etc/systemd/system/multi-user.target.wants
    cp /usr/local/bin/* /disk/usr/local/bin
    cat >/disk/etc/systemd/system/guest-agent.service <<UNIT
[Service]
ExecStart=/usr/local/bin/guest-agent
StandardError=journal+console
OOMPolicy=continue
TasksMax=infinity
UNIT
    ln -sf ../guest-agent.service /disk/etc/systemd/system/multi-user.target.wants
    umount /proc /sys
    exec switch_root /disk /sbin/init
fi

mkdir /dev/shm
mount -t tmpfs shm /dev/shm
mount -t tmpfs tmp /tmp
mount -t tmpfs -o mode=755 run /run
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t bpf bpf /sys/fs/bpf
ln -s /proc/self/fd /dev/fd
printf '%s\n' root:x:0:0::/root:/bin/sh user:x:1000:1000::/tmp:/bin/sh other:x:1001:1001::/tmp:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: user:x:1000: other:x:1001: >/etc/group
echo '::once:/usr/local/bin/guest-agent' >/etc/inittab
exec init
