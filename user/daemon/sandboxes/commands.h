/* What an operator does with the ledger of sandboxes. */
#pragma once

#include "daemon/conn/connection.h"

/* The handlers of `sandboxes`, `condemn` and `forget`. */
int sandboxes_on_list(struct connection *connection, const cJSON *message, struct error *error);
int sandboxes_on_condemn(struct connection *connection, const cJSON *message, struct error *error);
int sandboxes_on_forget(struct connection *connection, const cJSON *message, struct error *error);
