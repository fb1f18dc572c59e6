/* The end of a session. The daemon ends its processes; where there is none to do it, the gate does. */
#pragma once

#include "gate/session/session.h"

/* Asks the daemon to close the session. */
void shutdown_begin(struct gate_session *session);
/* The daemon has closed the session, or never will. */
void shutdown_leave_daemon(struct gate_session *session, bool closed);
/* Something that GATE_SESSION_CLOSED waits for has happened. */
void shutdown_check(struct gate_session *session);
