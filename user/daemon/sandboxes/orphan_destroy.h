/* The destroys that a killed gate leaves undone. The daemon keeps copies of the server's pipes, and makes
 * those calls itself before it ends the session. */
#pragma once

#include "daemon/conn/connection.h"

struct orphan_destroy;

/* Takes note of a gate's `due`, and takes over `fd`, the pipe that may have come with it. */
void orphan_destroy_update(struct session *session, const struct control_message *due, int fd);
/* The name of a pipe that the gate has offered and not passed yet, or NULL. */
const char *orphan_destroy_missing_pipe(const struct session *session);
/* The gate has gone. Returns whether there may be something to destroy, and if so ends the session later. */
bool orphan_destroy_begin(struct session *session);
/* Accepts NULL. */
void orphan_destroy_free(struct orphan_destroy *destroy);
