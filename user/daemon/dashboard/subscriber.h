/* Something that lives on the daemon's loop and is told what happens there: the dashboard. A daemon has at
 * most one, and without it remembers and measures nothing for it. */
#pragma once

#include <cjson/cJSON.h>

#include "base/error.h"

struct daemon;
struct peer;
struct session;

struct onlooker {
    /* While the daemon still has its privilege. stop() follows even a failure. */
    int (*start)(struct onlooker *onlooker, struct daemon *daemon, struct error *error);
    void (*stop)(struct onlooker *onlooker);
    /* A session's record for the audit log, whether or not there is a log. */
    void (*hear_record)(struct onlooker *onlooker, const struct session *session, const cJSON *record);
    /* A gate's `tool` or `end`. */
    void (*hear_gate)(struct onlooker *onlooker, const struct session *session, const cJSON *message);
    /* It is about to be freed. */
    void (*forget)(struct onlooker *onlooker, const struct session *session);
    /* Adds to `answer` what lets the peer in. */
    int (*invite)(struct onlooker *onlooker, const struct peer *peer, cJSON *answer, struct error *error);
};

/* The handlers of `tool` and `dashboard`. */
int onlooker_on_tool(struct peer *peer, const cJSON *message, struct error *error);
int onlooker_on_dashboard(struct peer *peer, const cJSON *message, struct error *error);
