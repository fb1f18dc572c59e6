/* The checks that every request must pass before a back end sees it. */
#pragma once

#include "transport/proxy/proxy.h"

#define PROXY_MCP_PATH "/mcp"

/* Their context is the proxy. */
extern const struct http_server_handlers proxy_check_handlers;
