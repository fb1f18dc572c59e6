/* The latest limits, denials and kills, for `top`. They are in memory, so they need no audit log. */
#pragma once

#include "daemon/conn/connection.h"

enum {
    STOP_TEXT_SIZE = 160,
};

struct stop {
    TAILQ_ENTRY(stop) link;
    uid_t uid;
    int64_t time;
    int64_t count; /* of those that differ only in their calls */
    const char *action;
    char session[SESSION_ID_SIZE];
    char call[CALL_ID_SIZE];
    char name[STOP_TEXT_SIZE];
    char tool[STOP_TEXT_SIZE];
    char reason[STOP_TEXT_SIZE];
};

/* `call` (an id) and `tool` may be NULL. `action` is static: kill, refuse, deny or observe. */
void recent_stops_add(const struct session *session, const char *call, const char *tool, const char *action,
                      const char *reason);
void recent_stops_add_breach(const struct session *session, const struct call *call,
                             const struct breach *breach, const char *action);
void recent_stops_release(struct daemon *daemon);

/* The handler of `stops`. */
int recent_stops_on_list(struct connection *connection, const cJSON *message, struct error *error);
