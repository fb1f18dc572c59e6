/* Whether a gate may fence a process that it did not start. */
#pragma once

#include "daemon/conn/connection.h"

/* It takes the right to ptrace that process. */
int rights_check(const struct peer *peer, int pidfd, struct error *error);
/* Whether its rights reach beyond the processes of its own user. */
bool rights_cover_all(const struct peer *peer);
