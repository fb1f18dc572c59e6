#include "base/proc/credentials.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "daemon/core/session.h"
#include "daemon/restart/drain.h"
#include "probe/other_probes.h"
#include "probe/processes.h"
#include "protocol/address.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

static bool is_alive(int pidfd)
{
    return pidfd >= 0 && poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) == 0;
}

/* Keeps the pidfd only if /proc described that very process. */
static void identify(struct credentials *credentials, int pidfd)
{
    struct procfs_stat stat = {0};

    credentials->pidfd = pidfd < 0 ? -1 : pidfd;
    if (procfs_stat(credentials->pid, &stat) < 0 || !is_alive(pidfd) ||
        (credentials->start_time && credentials->start_time != stat.start_time))
        credentials_release(credentials);
    else
        credentials->start_time = stat.start_time;
}

int credentials_from_socket(struct credentials *credentials, int socket)
{
    struct ucred from_kernel;
    socklen_t size = sizeof(from_kernel);
    int pidfd = -1;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &from_kernel, &size) < 0)
        return -errno;
    *credentials = (struct credentials){.uid = from_kernel.uid, .pid = from_kernel.pid};
    size = sizeof(pidfd);
    /* An older kernel gives only the pid, which could have been reused between connect() and now. */
    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) < 0)
        pidfd = errno == ENOPROTOOPT ? pidfd_from_pid(credentials->pid) : -1;
    identify(credentials, pidfd);
    return 0;
}

void credentials_from_pid(struct credentials *credentials, uid_t uid, pid_t pid, uint64_t start_time)
{
    *credentials = (struct credentials){.uid = uid, .pid = pid, .start_time = start_time};
    identify(credentials, pidfd_from_pid(pid));
}

void credentials_release(struct credentials *credentials)
{
    closep(&credentials->pidfd);
    credentials->pidfd = -1;
}

bool credentials_is(const struct credentials *credentials, const struct credentials *other)
{
    return credentials->pidfd >= 0 && credentials->uid == other->uid && credentials->pid == other->pid &&
           credentials->start_time == other->start_time;
}

/* With no probe there are no tags. A gate is a subreaper, so its session stays below it. */
static bool descends_from_gate(const struct credentials *credentials, const struct daemon *daemon)
{
    const struct session *session = TAILQ_FIRST(&daemon->sessions);
    struct procfs_stat stat = {.parent = credentials->pid};

    while (session && stat.parent > 1) {
        if (stat.parent == session->gate.pid || procfs_stat(stat.parent, &stat) < 0)
            return true;
    }
    return false;
}

/* The host's daemon may not list maps, and finds the private daemons by their sockets instead. */
static bool in_other_fence(const struct credentials *credentials, const struct daemon *daemon)
{
    CLEANUP(buffer_release) struct buffer addresses = {0};

    if (daemon->is_private)
        return other_probe_fences(credentials->pidfd);
    if (address_find(ADDRESS_ANY_PRIVATE, &addresses) < 0)
        return true;
    for (size_t at = 0; at < addresses.length; at += strlen(addresses.data + at) + 1) {
        pid_t pid = (pid_t)strtol(strrchr(addresses.data + at, '/') + 1, NULL, 10);

        if (other_daemon_fences(pid, credentials->pidfd))
            return true;
    }
    return false;
}

bool credentials_is_fenced(const struct credentials *credentials, const struct daemon *daemon)
{
    struct budget *job = NULL;

    if (credentials->pidfd < 0 || in_other_fence(credentials, daemon) || drain_fences(daemon, credentials))
        return true;
    if (daemon->probe ? processes_job_of(daemon->probe, credentials->pidfd, &job) < 0 || job
                      : descends_from_gate(credentials, daemon))
        return true;
    return !is_alive(credentials->pidfd);
}

bool credentials_has_child(const struct credentials *credentials, int pidfd)
{
    pid_t pid = procfs_pidfd_pid(pidfd);
    struct procfs_stat stat;
    uid_t uid;

    return pid > 0 && procfs_stat(pid, &stat) == 0 && stat.parent == credentials->pid &&
           procfs_uid(pid, &uid) == 0 && uid == credentials->uid && is_alive(pidfd) &&
           is_alive(credentials->pidfd);
}
