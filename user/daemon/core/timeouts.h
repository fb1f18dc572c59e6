/* A call's `timeout`, which lasts until its last process is gone, and its `reply_timeout`. The gate keeps a
 * session's `idle_timeout` and `shutdown_grace`, which the daemon only logs. */
#pragma once

#include "daemon/core/call.h"

/* Sets its timers by its present limits, counting from the time `from`. */
void timeouts_start(struct call *call, int64_t from);
/* Sets them again, if they have begun, after a change to its limits or its pauses. */
void timeouts_update(struct call *call);
/* For a session whose gate is back after a restart, and may be about to tell of replies that came meanwhile.
 */
void timeouts_resume(struct session *session);
/* Reports that the gate has reached such a limit, whose value is `max_ms`. */
void timeouts_report_from_gate(const struct session *session, enum resource resource, uint64_t max_ms,
                               bool observed);
