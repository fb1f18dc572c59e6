/* A call that awaits a person's approval. The gate keeps the timeout, so that the wait outlasts any daemon.
 */
#pragma once

#include "gate/calls/call.h"

/* Has the daemon list a queued call, which its verdict holds, for its operators. */
void approval_begin(struct gate_call *call, struct json arguments);
/* If the call is held, shortens its wait to the present ceiling's `approval_timeout`. */
void approval_review(struct gate_call *call);
/* If the call is held, takes it off the daemon's list. */
void approval_withdraw(struct gate_call *call);

void approvals_apply_decision(struct call_table *calls, const struct decision_message *decision);
/* Tells a new daemon of the calls that the last one held. */
void approvals_repeat(struct call_table *calls);
