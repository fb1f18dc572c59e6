/* Keeps each process of a session in the group of its job, and removes the groups that are over. */
#pragma once

#include "daemon/core/session.h"

struct cgroup_mover *cgroup_mover_new(struct session *session);
/* Accepts NULL. */
void cgroup_mover_free(struct cgroup_mover *cgroup_mover);

/* Jobs may have begun, ended or changed their call. Costs nothing where only a server runs. */
void cgroup_mover_wake(struct session *session);
/* False if the session has no group but its server's. */
bool cgroup_mover_has_groups(const struct session *session);
