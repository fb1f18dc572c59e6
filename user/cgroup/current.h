/* The cgroup that a process is in, and which limits it would lose by leaving it. Nothing here writes. */
#pragma once

#include "cgroup/cgroup.h"

struct current_cgroup {
    char *path;   /* its directory */
    size_t mount; /* the length of the mount point, with which `path` begins */
};

/* `near` is any directory of the cgroup v2 mount. */
int current_cgroup_read(pid_t pid, const char *near, struct current_cgroup *current, struct error *error);
void current_cgroup_release(struct current_cgroup *current);

/* The directory of the innermost systemd slice above the cgroup, and the name of the unit in that slice. Each
 * is NULL if there is none. The caller frees them. */
char *current_cgroup_slice(const struct current_cgroup *current);
char *current_cgroup_unit(const struct current_cgroup *current);

/* Fails if moving the process to a cgroup below `destination` would lift one of its limits. The exception is
 * pids.max, which systemd sets on every unit. `pids` is set to the lowest such limit, which the caller must
 * carry over. */
int current_cgroup_leave(const struct current_cgroup *current, const char *destination, uint64_t *pids,
                         struct error *error);
