/* Whether a gate may fence a process that it did not start. */
#pragma once

#include "daemon/conn/connection.h"

/* It takes the right to ptrace that process. */
int attach_permission_check(const struct connection *connection, int pidfd, struct error *error);
/* Whether its rights reach beyond the processes of its own user. */
bool attach_permission_cover_all(const struct connection *connection);
