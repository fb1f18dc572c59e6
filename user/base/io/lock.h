/* Advisory locks that other processes hold only for moments. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

/* Sleeps a little and returns true, unless the monotonic `deadline` has come. */
static inline bool lock_pause(int64_t deadline)
{
    if (clock_monotonic() >= deadline)
        return false;
    (void)usleep(100);
    return true;
}

/* An exclusive flock(), or -EWOULDBLOCK after `timeout_ms`. */
static inline int lock_take(int fd, int64_t timeout_ms)
{
    int64_t deadline = clock_monotonic() + timeout_ms;

    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        int r = -errno;

        if (r != -EWOULDBLOCK || !lock_pause(deadline))
            return r;
    }
    return 0;
}

/* Whether `path` still names the open file, which may have been renamed while its lock was awaited. */
static inline bool lock_is_current(int fd, const char *path, struct stat *status)
{
    struct stat named;

    return stat(path, &named) == 0 && fstat(fd, status) == 0 && named.st_dev == status->st_dev &&
           named.st_ino == status->st_ino;
}
