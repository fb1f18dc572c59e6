/* Taking over the sessions of an earlier daemon, from its pinned maps. */
#pragma once

#include "daemon/conn/connection.h"

/* Its data on the daemon is the first drain, and on a session what drain.c knows of it. */
extern struct feature restart_feature;

/* Returns how many there were. Those whose gate has died begin to end. `pin_path` may be NULL. */
size_t restore_sessions(struct daemon *daemon, const char *pin_path);
