/* Which request gets what, and who may ask. */
#pragma once

#include "http/server/server.h"

/* Their context is the dashboard. */
extern const struct http_server_handlers routes_handlers;
