/* The end of a session: SIGTERM, SIGKILL, and the last lines of its log. */
#pragma once

#include "daemon/core/job.h"

void session_end_begin(struct session *session);
/* Ends a session whose gate has died, which has closed the server's input. A stated shutdown_grace comes
 * before SIGTERM. */
void session_end_lose_gate(struct session *session);
/* Whether the process that the gate enrolled as the server still runs. */
bool session_end_server_runs(const struct session *session);
/* Stops waiting for the server to exit by itself, if the session does that. */
void session_end_end_grace(struct session *session);
/* When the session's timer fires. */
void session_end_escalate(struct session *session);
/* Moves on if what had to die is dead. Returns whether nothing at all is left. */
bool session_end_settle(struct session *session);
