/* A user's own lines of the audit log. The client asks for one batch at a time, and a thread reads it. */
#pragma once

#include "daemon/conn/connection.h"

/* The handler of `events`. */
int excerpt_on_events(struct peer *peer, const cJSON *message, struct error *error);
/* The peer goes. */
void excerpt_forget(struct peer *peer);
