/* Hands a control message to the feature that handles its op. */
#pragma once

#include "daemon/conn/connection.h"

/* `fault` is why the message could not be read whole, or NULL. An error ends the connection's session. */
int dispatch_request(struct connection *connection, const struct control_message *message,
                     const struct error *fault, struct error *error);
