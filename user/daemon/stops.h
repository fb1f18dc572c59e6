/* The latest limits, denials and kills, for `top`. They are in memory, so they need no audit log. */
#pragma once

#include "daemon/peer.h"

/* `call` (an id) and `tool` may be NULL. `action` is static: kill, refuse, deny or observe. */
void stops_add(const struct session *session, const char *call, const char *tool, const char *action,
               const char *reason);
void stops_add_breach(const struct session *session, const struct call *call, const struct breach *breach,
                      const char *action);
void stops_release(struct daemon *daemon);

/* The handler of `stops`. */
int stops_on_list(struct peer *peer, const cJSON *message, struct error *error);
