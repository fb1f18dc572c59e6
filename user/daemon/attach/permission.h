/* Whether a gate may fence a process that it did not start. */
#pragma once

#include "daemon/conn/connection.h"

/* Succeeds if the gate has the right to ptrace that process. */
int attach_permission_check(const struct connection *connection, int pidfd, struct error *error);
/* Whether the gate's rights reach beyond the processes of its own user. */
bool attach_permission_covers_all(const struct connection *connection);
