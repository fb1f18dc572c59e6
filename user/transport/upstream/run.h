/* Relays between the gate's own stdin and stdout and an HTTP upstream. */
#pragma once

#include "gate/session/session.h"
#include "http/client/destination.h"

/* Relays until the session, which is open, has ended. */
void upstream_run(struct gate_session *session, const struct destination *destination);
