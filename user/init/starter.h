/* The starting policy, as YAML with comments. */
#pragma once

#include "util/json.h"

/* `tools` is an array of the items of `tools/list`. */
void starter_add(struct buffer *out, const char *server, struct json tools);
