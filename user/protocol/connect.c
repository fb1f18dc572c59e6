#include "protocol/connect.h"

#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/proc/privileged.h"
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
        if (waited == CONNECT_DEFAULT_WAIT_MS && getenv("KUBERNETES_SERVICE_HOST"))
            log_notice("waiting for the node's daemon at %s. That takes forkfence's Helm chart, the label "
                       "\"forkfence: sidecar\" on this pod, and an emptyDir named forkfence-socket",
                       address);
        (void)poll(NULL, 0, RESTART_POLL_MS);
    }
    return true;
}

static int connect_address(const void *address, void *data, const int fds[PRIVILEGED_MAX_FDS])
{
    (void)data, (void)fds;
    return address_connect(address);
}

static const struct privileged_task connect_task = {.run = connect_address, .returns_fd = true};

void connect_allow_privileged(const char *address)
{
    privileged_allow(&connect_task, address);
}

int connect_to_daemon(const char *address, struct error *error)
{
    CLEANUP(closep) int fd = privileged_run(&connect_task, address, NULL, NULL);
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

static bool find_listener(int fd, struct ucred *listener)
{
    socklen_t size = sizeof(*listener);

    return fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, listener, &size) == 0;
}

/* Any process can bind such a name, and a fenced one would then stand in for the daemon of later sessions. */
static int connect_to_agent_daemon(pid_t gate)
{
    CLEANUP(freep) char *address = address_of_agent(gate);
    struct error ignored;
    CLEANUP(closep) int fd = connect_to_daemon(address, &ignored);
    struct ucred listener;
    struct procfs_stat stat;

    if (!find_listener(fd, &listener))
        return -ENOENT;
    /* `hidepid` hides root's daemon from a user. */
    return (procfs_stat(listener.pid, &stat) == 0 ? stat.parent == gate : listener.uid == 0) ? TAKE_FD(fd)
                                                                                             : -ENOENT;
}

static int connect_to_gate(pid_t gate)
{
    CLEANUP(freep) char *address = address_of_hooks(gate);
    CLEANUP(closep) int fd = address_connect(address);
    struct ucred listener;

    return find_listener(fd, &listener) && listener.pid == gate ? TAKE_FD(fd) : -ENOENT;
}

/* Tries each ancestor, the nearest first. Returns the first socket, and sets `found` to that ancestor. */
static int connect_to_ancestor(int (*connect_to)(pid_t ancestor), pid_t *found)
{
    struct procfs_stat stat = {.parent = getppid()};

    for (int depth = 0; stat.parent > 0 && depth < PROCFS_MOST_ANCESTORS; depth++) {
        int fd = connect_to(*found = stat.parent);

        if (fd >= 0)
            return fd;
        if (procfs_stat(stat.parent, &stat) < 0)
            break;
    }
    return -ENOENT;
}

char *connect_find_agent(void)
{
    pid_t gate = 0;
    CLEANUP(closep) int fd = connect_to_ancestor(connect_to_agent_daemon, &gate);

    return fd < 0 ? NULL : address_of_agent(gate);
}

int connect_to_hook_server(void)
{
    pid_t gate;

    return connect_to_ancestor(connect_to_gate, &gate);
}
