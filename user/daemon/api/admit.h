/* The daemon's half of the decision on a call: its counters, and its budget. */
#pragma once

#include "daemon/conn/connection.h"

/* Answers `admit` with a `verdict`, perhaps later. An error means that the message itself is bad. */
int admit_decide(struct client *client, const struct control_message *message, struct error *error);
/* For a call's `end`. After an `rpc_error` the call's refundable charges go back, and otherwise they never
 * will. */
void admit_settle(const struct client *client, const struct control_message *message);
/* Drops the counters of a client that is about to be freed. */
void admit_forget(struct client *client);
