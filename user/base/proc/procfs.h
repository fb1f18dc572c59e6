/* Facts about a process from /proc. A pid can be reused, so hold a pidfd, and check afterwards that it lives.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

enum {
    PROCFS_MOST_ANCESTORS = 4096,
    PROCFS_LONGEST_COMMAND = 8192,
};

struct procfs_argv {
    struct buffer text;
    char **words; /* ended by NULL */
};

struct procfs_stat {
    pid_t parent;
    uint64_t start_time; /* clock ticks after boot: with the pid, it names one process */
};

int procfs_stat(pid_t pid, struct procfs_stat *stat);
/* The real uid. */
int procfs_uid(pid_t pid, uid_t *uid);
/* The pid behind a pidfd, or a negative errno if it is none, is gone, or lies in another namespace. */
pid_t procfs_pidfd_pid(int pidfd);
/* The inode behind one of its descriptors, or a negative errno. */
int64_t procfs_fd_inode(pid_t pid, int fd);
/* Appends the start of its arguments, each ended by a NUL. It waits for the process's own mmap(). */
void procfs_command(pid_t pid, size_t most, struct buffer *out);
/* The same as a list. False for a process that has exited, or is part of the kernel. Zero `argv` first. */
bool procfs_argv_read(struct procfs_argv *argv, pid_t pid);
void procfs_argv_release(struct procfs_argv *argv);
bool procfs_descends_from(pid_t pid, pid_t ancestor);
