/* Keeps each process of a session in its job's cgroup, and removes the cgroups that are no longer needed. */
#pragma once

#include "daemon/core/session.h"

struct cgroup_mover *cgroup_mover_new(struct session *session);
/* Accepts NULL. */
void cgroup_mover_free(struct cgroup_mover *mover);

/* Call it when jobs may have begun, ended or changed their call. It costs nothing where only a server runs.
 */
void cgroup_mover_wake(struct session *session);
/* False if the session has no child cgroup but its server's. */
bool cgroup_mover_has_groups(const struct session *session);
