/* The cgroup that a process is in, and what it would shed by leaving. Only reads. */
#pragma once

#include "cgroup/cgroup.h"

struct current_cgroup {
    char *path;   /* its directory */
    size_t mount; /* the length of the mount point, with which that begins */
};

/* `near` is any directory of the cgroup v2 mount. */
int current_cgroup_read(pid_t pid, const char *near, struct current_cgroup *origin, struct error *error);
void current_cgroup_release(struct current_cgroup *origin);

/* The directory of systemd's innermost slice above it, and the name of the unit that it has there. Each is
 * NULL if there is none. */
char *current_cgroup_slice(const struct current_cgroup *origin);
char *current_cgroup_unit(const struct current_cgroup *origin);

/* Fails if a move to below `destination` would lift a limit. The exception is pids.max, which systemd sets
 * on every unit: `pids` is the lowest one that the caller must carry over. */
int current_cgroup_leave(const struct current_cgroup *origin, const char *destination, uint64_t *pids,
                         struct error *error);
