/* Relays between the gate's own stdin and stdout and an HTTP upstream. */
#pragma once

#include "gate/session.h"
#include "http/destination.h"

/* Relays until the session, which is open, has ended. */
void bridge_run(struct session *session, const struct destination *destination);
