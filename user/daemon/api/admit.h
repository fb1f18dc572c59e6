/* The daemon's half of the decision on a call: its counters, and its budget. */
#pragma once

#include "daemon/core/session.h"

/* Answers `admit` with a `verdict`, perhaps later. An error means that the message itself is bad. */
int admission_decide(struct session *session, const cJSON *message, struct error *error);
/* Acts on an `end` message: the call's amounts go back after an `rpc_error`, and otherwise never will. */
void admission_settle(struct session *session, const cJSON *message);
/* Drops the counters and the session ledger of a session that is about to be freed. */
void admission_forget(struct session *session);
