/* The destroys that a killed gate leaves undone. The daemon keeps copies of the server's pipes, and makes
 * those calls itself before it ends the session. */
#pragma once

#include "daemon/core/session.h"

struct estate;

/* Takes note of a gate's `due`, and takes over `fd`. Returns the pipe that it still lacks, or NULL. */
const char *estate_update(struct session *session, const cJSON *due, int fd);
/* The gate has gone. Returns whether there is something to destroy: the estate then ends the session. */
bool estate_begin(struct session *session);
void estate_free(struct estate *estate);
