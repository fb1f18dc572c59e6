/* The sessions of every daemon concerned, as `ps --json` prints them. */
#pragma once

#include "cli/common/daemon_query.h"

/* Appends them, with their calls and processes. Returns an exit status, as query_run() does. */
int session_query(const struct query *query, cJSON *sessions);
