#include "daemon/attach/permission.h"

#include <string.h>
#include <sys/capability.h>
#include <sys/stat.h>

#include "base/proc/procfs.h"

enum {
    LARGEST_STATUS = 1 << 20,
};

DEFINE_CLEANUP(cap_t, cap_free)

static bool share_user_namespace(pid_t pid, pid_t other)
{
    ino_t namespace = procfs_namespace(pid, "user");

    return namespace && namespace == procfs_namespace(other, "user");
}

static bool has_ptrace_capability(pid_t pid)
{
    CLEANUP(cap_freep) cap_t set = cap_get_pid(pid);
    cap_flag_value_t held = CAP_CLEAR;

    return set && cap_get_flag(set, CAP_SYS_PTRACE, CAP_EFFECTIVE, &held) == 0 && held == CAP_SET;
}

/* A private daemon has exactly the privilege that its gate was started with. The root of a container, or
 * of a confined service, may have none. */
bool attach_permission_covers_all(const struct connection *connection)
{
    const struct credentials *credentials = &connection->credentials;

    return connection_owns_daemon(connection) ||
           (credentials->uid == 0 && has_ptrace_capability(credentials->pid) &&
            share_user_namespace(credentials->pid, getpid()) &&
            procfs_pidfd_pid(credentials->pidfd) == credentials->pid);
}

static bool yama_restricts(void)
{
    CLEANUP(buffer_release) struct buffer scope = {0};

    return buffer_read_file(&scope, "/proc/sys/kernel/yama/ptrace_scope", 16) == 0 &&
           *buffer_text(&scope) != '0';
}

/* The kernel's rule for a tracer with no capability. The files of an undumpable process are root's, so for
 * root itself nothing tells the two apart. */
static bool is_users_own(const struct credentials *credentials, pid_t pid)
{
    CLEANUP(freep) char *path = procfs_path(pid, "status");
    CLEANUP(freep) char *own_path = memory_format("/proc/%d", credentials->pid);
    CLEANUP(buffer_release) struct buffer status = {0};
    struct stat target;
    struct stat own;

    if (credentials->uid == 0 || !share_user_namespace(credentials->pid, pid))
        return false;
    if (buffer_read_file(&status, path, LARGEST_STATUS) < 0 || stat(path, &target) < 0 ||
        stat(own_path, &own) < 0 || target.st_uid != credentials->uid)
        return false;

    CLEANUP(freep)
    char *ids =
        memory_format("\nUid:\t%u\t%u\t%u\t%u\nGid:\t%u\t%u\t%u\t", credentials->uid, credentials->uid,
                      credentials->uid, credentials->uid, own.st_gid, own.st_gid, own.st_gid);

    return strstr(status.data, ids) && strstr(status.data, "\nCapPrm:\t0000000000000000\n");
}

int attach_permission_check(const struct connection *connection, int pidfd, struct error *error)
{
    pid_t pid = procfs_pidfd_pid(pidfd);

    if (!connection_owns_daemon(connection) && connection_is_fenced(connection))
        return error_set(error, -EPERM, "a fenced process may not fence a running one");
    if (connection->pod && !pod_has_process(connection->pod, pid))
        return error_set(error, -EPERM, "a pod may fence only its own processes");
    if (!procfs_namespace(pid, "user") ||
        (!connection->pod && !attach_permission_covers_all(connection) &&
         (!is_users_own(&connection->credentials, pid) || yama_restricts())))
        return error_set(error, -EPERM,
                         "fencing a running process takes the right to ptrace it: use sudo, or add "
                         "CAP_SYS_PTRACE");
    if (procfs_descends_from(connection->credentials.pid, pid) || procfs_descends_from(getpid(), pid))
        return error_set(error, -EINVAL,
                         "forkfence itself runs under that process: name the server's own pid");
    /* If the process is still alive, then the pid was its own during all of these checks. */
    return procfs_pidfd_pid(pidfd) == pid ? 0 : error_set(error, -ESRCH, "the process has exited");
}
