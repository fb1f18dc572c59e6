/* An operator's actions on the ID that is the query's operand, for the commands and for `top`. Each returns
 * an exit status, and has said on stderr why it is not 0. */
#pragma once

#include "cli/common/daemon_query.h"

/* A session, a call or a job, or else a sandbox. */
int kill_any(const struct query *query);
int kill_sandbox(const struct query *query);
int approve_call(const struct query *query);
int deny_call(const struct query *query);
