/* A user's own lines of the audit log. The client asks for one batch at a time, and a thread reads it. */
#pragma once

#include "daemon/conn/connection.h"

/* The handler of `events`. */
int log_query_on_events(struct connection *connection, const cJSON *message, struct error *error);
/* The connection goes. */
void log_query_forget(struct connection *connection);
