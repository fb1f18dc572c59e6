/* A call that awaits a person's approval. The gate keeps its clock, so that it outlasts any daemon. */
#pragma once

#include "gate/calls/call.h"

/* Puts the call before the daemon's operators for `timeout` ms. */
void hold_begin(struct call *call, const char *rule, int64_t timeout, struct json arguments);
/* Shortens its wait to the present ceiling's `approval_timeout`, if it is held. */
void hold_review(struct call *call);
/* Takes it back, if it is still there. */
void hold_withdraw(struct call *call);

/* Applies the daemon's `ruling`. */
void holds_rule(struct calls *calls, const cJSON *ruling);
/* Tells a new daemon of the calls that the last one held. */
void holds_repeat(struct calls *calls);
