/* The steps that `open` and `resume` share. */
#pragma once

#include "daemon/conn/connection.h"

/* Checks that the connection may take a session of this description. `request` then borrows from both. */
int opening_read(struct connection *connection, const struct open_message *open,
                 struct session_request *request, struct error *error);
/* Sends `opened`, for the session that the connection has joined. */
void opening_answer(struct connection *connection);
