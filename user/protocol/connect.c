#include "protocol/connect.h"

#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/proc/procfs.h"
#include "protocol/address.h"

enum {
    RESTART_POLL_MS = 50,
};

static bool listens(const char *address)
{
    CLEANUP(closep) int fd = address_connect(address);

    return fd != -ENOENT && fd != -ENOTDIR && fd != -ECONNREFUSED;
}

bool connect_is_listening(const char *address, int64_t wait_ms)
{
    CLEANUP(freep) char *copy = memory_copy(address);
    const char *directory = dirname(copy);

    /* A daemon that is restarting keeps its directory, and starting a private one would lift its ceiling. */
    for (int64_t waited = 0; !listens(address); waited += RESTART_POLL_MS) {
        if (access(directory, F_OK) < 0)
            return false;
        if (waited >= wait_ms)
            return log_error(false, "the host's daemon at %s does not answer", address);
        (void)poll(NULL, 0, RESTART_POLL_MS);
    }
    return true;
}

int connect_to_daemon(const char *address, struct error *error)
{
    CLEANUP(closep) int fd = address_connect(address);
    struct ucred listener;
    socklen_t size = sizeof(listener);

    if (fd < 0)
        return error_set(error, fd, "cannot reach a daemon at %s: %s", address, strerror(-fd));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &size) < 0)
        return error_set(error, -errno, "cannot tell who listens at %s: %m", address);
    if (listener.uid != 0 && listener.uid != geteuid())
        return error_set(error, -EPERM, "the daemon at %s belongs to uid %u, who is neither root nor you",
                         address, listener.uid);
    return TAKE_FD(fd);
}

/* Any process can bind that name, and a fenced one would then stand in for the daemon of later sessions. */
static bool listener_is_child_of(int fd, pid_t gate)
{
    struct ucred listener;
    socklen_t size = sizeof(listener);
    struct procfs_stat stat;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &size) < 0)
        return false;
    /* `hidepid` hides root's daemon from a user. */
    return procfs_stat(listener.pid, &stat) == 0 ? stat.parent == gate : listener.uid == 0;
}

char *connect_find_agent(void)
{
    struct procfs_stat stat = {.parent = getppid()};
    struct error ignored;

    for (int depth = 0; stat.parent > 0 && depth < PROCFS_MOST_ANCESTORS; depth++) {
        CLEANUP(freep) char *address = address_of_agent(stat.parent);
        CLEANUP(closep) int fd = connect_to_daemon(address, &ignored);

        if (fd >= 0 && listener_is_child_of(fd, stat.parent))
            return TAKE(address);
        if (procfs_stat(stat.parent, &stat) < 0)
            break;
    }
    return NULL;
}
