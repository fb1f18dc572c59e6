/* What an operator asks of the daemon. Each is a row of the table of requests. */
#pragma once

#include "daemon/conn/connection.h"

int operator_list(struct connection *connection, const cJSON *message, struct error *error);
int operator_kill(struct connection *connection, const cJSON *message, struct error *error);
int operator_approvals(struct connection *connection, const cJSON *message, struct error *error);
int operator_decide(struct connection *connection, const cJSON *message, struct error *error);
