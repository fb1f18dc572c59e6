/* Reads the free space of a file system that is known only by its device, in a thread of its own. A network
 * or FUSE file system may never answer, and must then hold up neither the daemon nor the other readings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct space {
    uint64_t capacity;  /* bytes */
    uint64_t available; /* to a user other than root */
};

struct statfs_query {
    dev_t device;
    pid_t writer; /* a process that may have it mounted where the daemon has not */
    uid_t uid;    /* a user who may be able to reach a mount point that the daemon cannot */
};

struct statfs_task;

struct statfs_task *statfs_start(struct statfs_query query);
/* Waits for up to `wait_us`. Returns 0, -EINPROGRESS, or another negative errno if it has failed. */
int statfs_await(struct statfs_task *task, int64_t wait_us, struct space *space);
/* Does not wait for the thread. Accepts NULL. */
void statfs_free(struct statfs_task *task);
