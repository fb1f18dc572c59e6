/* The destroys that a killed gate leaves undone. The daemon keeps copies of the server's pipes, and makes
 * those calls itself before it ends the session. */
#pragma once

#include "daemon/core/session.h"

struct orphan_destroy;

/* Takes note of a gate's `due`, and takes over `fd`. Returns the pipe that it still lacks, or NULL. */
const char *orphan_destroy_update(struct session *session, const cJSON *due, int fd);
/* The gate has gone. Returns whether there is something to destroy: the orphan destroy then ends the session.
 */
bool orphan_destroy_begin(struct session *session);
void orphan_destroy_free(struct orphan_destroy *orphan_destroy);
