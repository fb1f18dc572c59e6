/* A modern request repeats parts of its body in HTTP headers. This derives them for a message that came
 * without them. */
#pragma once

#include "base/json/json.h"
#include "base/table.h"
#include "http/client/header_list.h"

#define MCP_HEADERS_VERSION_HEADER "MCP-Protocol-Version"

/* Zero is a valid state, in which no tool is known. */
struct mcp_headers {
    struct table schemas; /* by tool: the input schemas that name a header */
    size_t size;          /* of those schemas and names, in bytes */
};

void mcp_headers_release(struct mcp_headers *known);
/* Takes the `result` of a `tools/list`. */
void mcp_headers_learn(struct mcp_headers *known, struct json result);
/* Adds nothing for a legacy message. */
void mcp_headers_add(const struct mcp_headers *known, struct json message, struct evkeyvalq *headers);
bool mcp_headers_is_modern(struct json message);
