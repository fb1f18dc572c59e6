/* What the gate tells the daemon about a call. */
#pragma once

#include "gate/calls/call.h"

/* A message with the call's number, id and tool. `rule` may be NULL. */
cJSON *admit_describe(const struct gate_call *call, const char *op, const char *rule);
/* The call's `admit`, which takes over its words. */
cJSON *admit_new(struct gate_call *call);
/* The audit log's name for a rule of the ceiling. */
char *admit_ceiling_rule(const char *rule);
