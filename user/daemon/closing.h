/* The end of a session: SIGTERM, SIGKILL, and the last lines of its log. */
#pragma once

#include "daemon/job.h"

void closing_begin(struct session *session);
/* When the session's timer fires. */
void closing_escalate(struct session *session);
/* Moves on if what had to die is dead. Returns whether nothing at all is left. */
bool closing_settle(struct session *session);
