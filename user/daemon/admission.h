/* The daemon's half of the decision on a call: its counters, and its budget. */
#pragma once

#include "daemon/session.h"

/* Answers `admit` with a `verdict`. An error means that the message itself is bad. */
int admission_decide(struct session *session, const cJSON *message, cJSON **answer, struct error *error);
/* Acts on an `end` message: the call's amounts go back after an `rpc_error`, and otherwise never will. */
void admission_settle(struct session *session, const cJSON *message);
