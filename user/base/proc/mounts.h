/* The lines of a mountinfo file. Reading one never waits for a file system. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

/* The texts point into the line that was parsed. */
struct mount_entry {
    uint64_t id;
    dev_t device;
    const char *root; /* the directory of the file system that is mounted */
    const char *point;
    const char *type;
    const char *options; /* of the file system */
};

/* Appends the mountinfo of a process, or with 0 of this one. */
int mounts_read(pid_t pid, struct buffer *out);
/* Parses the next line of `*text`, which it changes and advances. Returns false after the last. */
bool mounts_next(char **text, struct mount_entry *mount);

/* Appends the path at which process `pid` has the file that is at `path` within the file system on `device`.
 * Returns false if none of its mounts shows that file. */
bool mounts_locate(pid_t pid, dev_t device, const char *path, struct buffer *out);
