/* The headers in which a modern request repeats parts of its body, for a message that came without them. */
#pragma once

#include <event2/keyvalq_struct.h>

#include "base/json/json.h"
#include "base/table.h"

#define LABELS_VERSION_HEADER "MCP-Protocol-Version"

/* Zero knows of no tool. */
struct labels {
    struct table schemas; /* by tool: the input schemas that name a header */
    size_t size;
};

void labels_release(struct labels *labels);
/* Takes the `result` of a `tools/list`. */
void labels_learn(struct labels *labels, struct json result);
/* Adds nothing for a legacy message. */
void labels_add(const struct labels *labels, struct json message, struct evkeyvalq *headers);
bool labels_is_modern(struct json message);
