/* Facts about a process, from /proc. A pid can be reused, so hold a pidfd of the process while you read, and
 * check afterwards that it is still alive. */
#pragma once

#include <dirent.h>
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
    uint64_t cpu_ticks;  /* its own, in user and in kernel mode */
    uint64_t start_time; /* in clock ticks after boot; together with the pid, it identifies one process */
};

/* Whether /proc belongs to this process's pid namespace. If not, its pids name other processes. */
bool procfs_is_own(void);

/* "/proc/PID/" and the formatted name. The caller frees it. */
char *procfs_path(pid_t pid, const char *format, ...) PRINTF(2, 3);
/* Appends the file at that path. -EFBIG if it holds more than 1 MiB. */
int procfs_read(pid_t pid, struct buffer *out, const char *format, ...) PRINTF(3, 4);

/* Each opens a directory whose entries are numbers: /proc itself, or a process's "task", "fd" or "fdinfo". On
 * failure they return NULL and set errno. */
DIR *procfs_list_processes(void);
DIR *procfs_list(pid_t pid, const char *name);
/* The next entry that is a number, or -1 after the last. A NULL listing has no entries. */
int procfs_list_next(DIR *listing);
/* Accepts NULL. */
void procfs_list_close(DIR *listing);
DEFINE_CLEANUP(DIR *, procfs_list_close)

int procfs_stat(pid_t pid, struct procfs_stat *stat);
/* The real uid. */
int procfs_uid(pid_t pid, uid_t *uid);
/* The number that /proc gives the process behind a pidfd. -ESRCH if it has been reaped or is not visible in
 * that pid namespace, and another negative errno if the descriptor is not a pidfd. */
pid_t procfs_pidfd_pid(int pidfd);
/* The inode of the process's namespace of this kind, such as "pid", or 0. The kernel shows it only to a
 * process that passes its own check for ptrace. */
ino_t procfs_namespace(pid_t pid, const char *kind);
ino_t procfs_own_namespace(const char *kind);
/* The inode behind one of the process's descriptors, or a negative errno. */
int64_t procfs_fd_inode(pid_t pid, int fd);
/* Appends up to `most` bytes of the process's arguments, each ended by a NUL. This can block while the
 * process is inside mmap(). */
void procfs_command(pid_t pid, size_t most, struct buffer *out);
/* The same as a list. False for a process that has exited, or is part of the kernel. Zero `argv` first. */
bool procfs_argv_read(struct procfs_argv *argv, pid_t pid);
void procfs_argv_release(struct procfs_argv *argv);
bool procfs_descends_from(pid_t pid, pid_t ancestor);
