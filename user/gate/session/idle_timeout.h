/* idle_timeout: ends a session that has had no message, and nothing in flight, for that long. */
#pragma once

#include "gate/session/session.h"

/* To be called when the session has opened, and whenever its ceiling may have changed. */
void idle_timeout_watch(struct gate_session *session);
