#include "base/proc/credentials.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"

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
    *credentials =
        (struct credentials){.uid = from_kernel.uid, .process_uid = from_kernel.uid, .pid = from_kernel.pid};
    size = sizeof(pidfd);
    /* An older kernel gives only the pid, which could have been reused between connect() and now. */
    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) < 0)
        pidfd = errno == ENOPROTOOPT ? pidfd_from_pid(credentials->pid) : -1;
    identify(credentials, pidfd);
    return 0;
}

void credentials_from_pid(struct credentials *credentials, uid_t uid, pid_t pid, uint64_t start_time)
{
    *credentials = (struct credentials){.uid = uid, .process_uid = uid, .pid = pid, .start_time = start_time};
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

bool credentials_is_alive(const struct credentials *credentials)
{
    return is_alive(credentials->pidfd);
}

bool credentials_has_child(const struct credentials *credentials, int pidfd)
{
    pid_t pid = procfs_pidfd_pid(pidfd);
    struct procfs_stat stat;
    uid_t uid;

    return pid > 0 && procfs_stat(pid, &stat) == 0 && stat.parent == credentials->pid &&
           procfs_uid(pid, &uid) == 0 && uid == credentials->process_uid && is_alive(pidfd) &&
           is_alive(credentials->pidfd);
}
