/* The dashboard's routes, and the token that each one needs. */
#pragma once

#include "http/server/server.h"

/* Their context is the struct dashboard_state. */
extern const struct http_server_handlers routes_handlers;
