/* The headers in which a modern request repeats parts of its body, for a message that came without them. */
#pragma once

#include <event2/keyvalq_struct.h>

#include "base/json/json.h"
#include "base/table.h"

#define MCP_HEADERS_VERSION_HEADER "MCP-Protocol-Version"

/* Zero knows of no tool. */
struct mcp_headers {
    struct table schemas; /* by tool: the input schemas that name a header */
    size_t size;
};

void mcp_headers_release(struct mcp_headers *mcp_headers);
/* Takes the `result` of a `tools/list`. */
void mcp_headers_learn(struct mcp_headers *mcp_headers, struct json result);
/* Adds nothing for a legacy message. */
void mcp_headers_add(const struct mcp_headers *mcp_headers, struct json message, struct evkeyvalq *headers);
bool mcp_headers_is_modern(struct json message);
