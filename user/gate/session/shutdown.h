/* The end of a session. The daemon ends its processes; where there is none to do it, the gate does. */
#pragma once

#include "gate/session/session.h"

/* Asks the daemon to close the session. */
void ending_begin(struct session *session);
/* The daemon has closed the session, or never will. */
void ending_leave_daemon(struct session *session, bool closed);
/* Something that SESSION_CLOSED waits for has happened. */
void ending_check(struct session *session);
