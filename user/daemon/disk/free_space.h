/* The free space of the file systems that fenced jobs write to. It is read only while they write. */
#pragma once

#include "base/table.h"
#include "daemon/disk/statfs.h"

/* Zero it first. */
struct free_space {
    struct table file_systems; /* by device */
};

/* The space of the file system on which a job has just taken `bytes`. If it is far above `floor`, a value of
 * `disk_free`, the answer may be an estimate. Returns 0, -EINPROGRESS if nothing is
 * known yet, -ETIMEDOUT if the file system does not answer, or another negative errno. */
int free_space_after(struct free_space *all, struct statfs_query query, uint64_t bytes, uint64_t floor,
                     struct space *space);
void free_space_release(struct free_space *all);
