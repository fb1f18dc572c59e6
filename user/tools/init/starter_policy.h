/* The starting policy, as YAML with comments. */
#pragma once

#include "base/json/json.h"

/* `tools` is an array of the items of `tools/list`. */
void starter_policy_add(struct buffer *out, const char *server, struct json tools);
/* Begins a tool's entry under `tools`. Returns false, and adds a comment, if a policy cannot name it. */
bool starter_policy_add_key(struct buffer *out, const char *tool);
