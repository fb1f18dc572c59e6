/* The file of an audit log, to which several daemons may append. Each holds the file's flock() while it
 * writes or rotates, so nothing is written to a file that has been rotated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

struct logfile {
    char *path;
    uint64_t limit; /* the size at which it rotates */
    struct archive *archive;
    int fd;         /* -1 while it cannot be opened */
    bool is_stream; /* a pipe or a device, which is only written to */
    bool contended; /* the last attempt to take its lock failed */
    off_t end;      /* its size after the last write from here, or -1 */
};

/* Call logfile_release() even if this fails. logfile_append() tries to open the file again. */
int logfile_open(struct logfile *file, const char *path, uint64_t limit);
void logfile_release(struct logfile *file);
/* Removes from `lines` what it has written, which is all unless it fails. */
int logfile_append(struct logfile *file, struct buffer *lines);
