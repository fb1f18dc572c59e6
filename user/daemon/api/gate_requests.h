/* The messages that a gate sends. */
#pragma once

#include "daemon/conn/connection.h"

/* An error ends the session. */
int request_handle(struct connection *connection, const cJSON *message, struct error *error);
