/* A call that awaits a person's approval. The gate keeps its clock, so that it outlasts any daemon. */
#pragma once

#include "gate/calls/call.h"

/* Puts the call before the daemon's operators for `timeout` ms. */
void approval_begin(struct gate_call *call, const char *rule, int64_t timeout, struct json arguments);
/* Shortens its wait to the present ceiling's `approval_timeout`, if it is held. */
void approval_review(struct gate_call *call);
/* Takes it back, if it is still there. */
void approval_take_back(struct gate_call *call);

/* Applies the daemon's `ruling`. */
void approvals_apply_decision(struct call_table *calls, const cJSON *decision);
/* Tells a new daemon of the calls that the last one held. */
void approvals_repeat(struct call_table *calls);
