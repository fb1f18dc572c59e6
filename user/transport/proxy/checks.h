/* What every request passes before a back end sees it. */
#pragma once

#include "transport/proxy/proxy.h"

#define FRONT_PATH "/mcp"

/* Their context is the proxy. */
extern const struct http_server_handlers front_handlers;
