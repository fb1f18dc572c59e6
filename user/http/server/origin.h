/* Keeps web pages from calling the server. A page on another site is known by its `Origin` header. A page
 * whose DNS name has been rebound to this machine's address is known by its `Host` header.
 *
 * A server's `hosts` and `origins` are lists with commas between, or NULL. */
#pragma once

#include "http/server/server.h"

/* Checks that each host is a name with no port, and each origin is SCHEME://HOST[:PORT]. */
int origin_check_lists(const struct http_server_options *options, struct error *error);

/* Whether `host` is an IP address, `localhost`, the name that the server listens on, or a listed one. */
bool origin_knows_host(const struct http_server_options *options, const char *host);
bool origin_is_listed(const struct http_server_options *options, const char *origin);
/* Whether `origin` is that of a page which `host` itself served. */
bool origin_is_own(const char *origin, const char *host);
