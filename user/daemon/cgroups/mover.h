/* Keeps each process of a session in the group of its job, and removes the groups that are over. */
#pragma once

#include "daemon/core/session.h"

struct sorter *sorter_new(struct session *session);
/* Accepts NULL. */
void sorter_free(struct sorter *sorter);

/* Jobs may have begun, ended or changed their call. Costs nothing where only a server runs. */
void sorter_wake(struct session *session);
/* False if the session has no group but its server's. */
bool sorter_has_groups(const struct session *session);
