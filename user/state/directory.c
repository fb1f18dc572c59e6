#include "state/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

int directory_make(const char *path, char **resolved)
{
    CLEANUP(freep) char *partial = memory_format("%s/", path);

    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0700) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }

    char *real = realpath(path, NULL);

    if (!real)
        return -errno;
    *resolved = real;
    return 0;
}

int directory_add_database(const char *path)
{
    /* Closing a descriptor of a file that exists would drop this process's SQLite locks on it. */
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno == EEXIST ? 0 : -errno;

    /* Daemons that still have the last database open have its index mapped, and must not share it. */
    CLEANUP(freep) char *index = memory_format("%s-shm", path);

    return unlink(index) < 0 && errno != ENOENT ? -errno : 0;
}

int directory_set_aside(const char *path, char **renamed)
{
    for (unsigned number = 1;; number++) {
        CLEANUP(freep) char *target = memory_format("%s.corrupt-%u", path, number);
        CLEANUP(freep) char *log = memory_format("%s-wal", path);
        CLEANUP(freep) char *log_target = memory_format("%s-wal", target);
        struct stat status;

        if (lstat(target, &status) == 0 || lstat(log_target, &status) == 0)
            continue;
        if (rename(path, target) < 0 || (rename(log, log_target) < 0 && errno != ENOENT))
            return -errno;
        *renamed = TAKE(target);
        return 0;
    }
}
