/* The cgroup that a process is in, and what it would shed by leaving. Only reads. */
#pragma once

#include "cgroup/cgroup.h"

struct origin {
    char *path;   /* its directory */
    size_t mount; /* the length of the mount point, with which that begins */
};

/* `near` is any directory of the cgroup v2 mount. */
int origin_read(pid_t pid, const char *near, struct origin *origin, struct error *error);
void origin_release(struct origin *origin);

/* The directory of systemd's innermost slice above it, and the name of the unit that it has there. Each is
 * NULL if there is none. */
char *origin_slice(const struct origin *origin);
char *origin_unit(const struct origin *origin);

/* Fails if a move to below `destination` would lift a limit. The exception is pids.max, which systemd sets
 * on every unit: `pids` is the lowest one that the caller must carry over. */
int origin_leave(const struct origin *origin, const char *destination, uint64_t *pids, struct error *error);
