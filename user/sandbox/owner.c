#include "sandbox/owner.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"

/* Names this boot and pid namespace, within which a pid and a start time identify one process. */
static const char *pid_space(void)
{
    static __thread char name[80];
    static __thread bool known;

    /* The boot's id cannot be read while no descriptor is free, and is then read the next time. */
    if (!known) {
        CLEANUP(buffer_release) struct buffer boot = {0};

        known = buffer_read_file(&boot, "/proc/sys/kernel/random/boot_id", sizeof(name)) == 0;
        (void)snprintf(name, sizeof(name), "%.36s %ju ", buffer_text(&boot),
                       (uintmax_t)procfs_own_namespace("pid"));
    }
    return name;
}

char *ledger_owner_name(pid_t gate, uint64_t start_time, const char *session)
{
    return memory_format("%s%d %" PRIu64 " %s", pid_space(), gate, start_time, session);
}

bool ledger_owner_is_live(const char *name, int64_t silence)
{
    if (strncmp(name, pid_space(), strlen(pid_space())) != 0)
        return silence < LEDGER_OWNER_LEASE_MS;

    char *rest;
    pid_t pid = (pid_t)strtol(name + strlen(pid_space()), &rest, 10);
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);
    struct procfs_stat stat;

    if (pidfd == -ESRCH || (pidfd >= 0 && poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0))
        return false;
    return procfs_stat(pid, &stat) < 0 ? silence < LEDGER_OWNER_LEASE_MS
                                       : stat.start_time == strtoull(rest, NULL, 10);
}
