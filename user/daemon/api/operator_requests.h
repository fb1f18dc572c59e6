/* What an operator asks of the daemon. Each is a row of the table of requests. */
#pragma once

#include "daemon/conn/connection.h"

int operator_list(struct peer *peer, const cJSON *message, struct error *error);
int operator_kill(struct peer *peer, const cJSON *message, struct error *error);
int operator_approvals(struct peer *peer, const cJSON *message, struct error *error);
int operator_decide(struct peer *peer, const cJSON *message, struct error *error);
