/* The dashboard's routes: the checks that need no secret, and the request that each makes of the daemon. */
#pragma once

#include "daemon/dashboard/listener/messages.h"
#include "http/server/server.h"

/* Their context is the struct dashboard_listener. */
extern const struct http_server_handlers routes_handlers;

/* Sends the daemon's answer to the client, and frees the exchange. */
void routes_reply(struct exchange *exchange, int status, const struct buffer *body);
/* ROUTE_COUNT if there is none. */
enum dashboard_route routes_find(const struct exchange *exchange);
