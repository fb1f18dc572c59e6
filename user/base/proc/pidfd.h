/* Process descriptors, the only way in which forkfence signals. glibc has wrappers only since 2.36. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* A descriptor, or a negative errno. */
static inline int pidfd_from_pid(pid_t pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);

    return fd < 0 ? -errno : fd;
}

static inline int pidfd_signal(int pidfd, int signal_number)
{
    return syscall(SYS_pidfd_send_signal, pidfd, signal_number, NULL, 0) < 0 ? -errno : 0;
}

/* The process's number in /proc, or -ESRCH once it has been reaped. */
pid_t pidfd_proc_pid(int pidfd);
