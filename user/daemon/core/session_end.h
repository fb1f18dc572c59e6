/* The end of a session: SIGTERM, SIGKILL, and the last lines of its log. */
#pragma once

#include "daemon/core/job.h"

void closing_begin(struct session *session);
/* Ends a session whose gate has died, which has closed the server's input. A stated shutdown_grace comes
 * before SIGTERM. */
void closing_lose_gate(struct session *session);
/* Whether the process that the gate enrolled as the server still runs. */
bool closing_server_runs(const struct session *session);
/* Stops waiting for the server to exit by itself, if the session does that. */
void closing_end_grace(struct session *session);
/* When the session's timer fires. */
void closing_escalate(struct session *session);
/* Moves on if what had to die is dead. Returns whether nothing at all is left. */
bool closing_settle(struct session *session);
