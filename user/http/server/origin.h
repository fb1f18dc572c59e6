/* Keeps web pages out. A page elsewhere shows in `Origin`; one whose name has been rebound to this machine's
 * address shows in `Host`.
 *
 * A server's `hosts` and `origins` are lists with commas between, or NULL. */
#pragma once

#include "http/server/server.h"

/* Whether each is a name with no port, or SCHEME://HOST[:PORT]. */
int origin_check_lists(const struct http_server_options *options, struct error *error);

/* An IP address, `localhost`, the name that the server listens on, or a listed one. */
bool origin_knows_host(const struct http_server_options *options, const char *host);
bool origin_is_listed(const struct http_server_options *options, const char *origin);
/* Whether `origin` is that of a page which `host` itself served. */
bool origin_is_own(const char *origin, const char *host);
