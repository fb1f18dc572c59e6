/* The stdio transport: relays between the gate's own stdin and stdout and a server's. */
#pragma once

#include "gate/session/session.h"

/* Starts the session's command as the server, and relays until the session has ended. */
void stdio_run(struct gate_session *session);
