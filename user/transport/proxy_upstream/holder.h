/* Under `--pid auto`: which process listens on the upstream's port. A sidecar with no capability cannot read
 * the server's descriptors, so it asks its node's daemon. */
#pragma once

#include "transport/proxy_upstream/server.h"

/* Sets `server->holder`. It may wait for the daemon, for a few seconds. */
int holder_find(struct upstream_server *server, const struct port_sockets *sockets, struct error *error);
/* Whether that process still has its socket. If the daemon found it, this reads the kernel's table of
 * sockets, which can take milliseconds. */
bool holder_listens_now(const struct upstream_server *server);
/* The same, cheaply enough for each request. If the daemon found it, this only sees that it has not exited.
 */
bool holder_still_listens(const struct upstream_server *server);
