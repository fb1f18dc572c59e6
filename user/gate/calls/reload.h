/* What becomes of a session's calls when its policy is reloaded. */
#pragma once

#include "gate/calls/call_table.h"

/* Call it once each client has its new policy. A call that waits is judged again, and may be denied. A call
 * in flight keeps its verdict and its limits, and counts toward the new `concurrent_calls`. */
void calls_follow_reload(struct call_table *calls);
/* Judges one waiting call by its client's present policy. Returns false if that denies it, and does not tell
 * its owner. */
bool call_follow_policy(struct gate_call *call);
