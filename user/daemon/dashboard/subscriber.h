/* Something that lives on the daemon's loop and is told what happens there: the dashboard. A daemon has at
 * most one, and without it remembers and measures nothing for it. */
#pragma once

#include <cjson/cJSON.h>

#include "base/error.h"

struct daemon;
struct connection;
struct session;

struct subscriber {
    /* While the daemon still has its privilege. stop() follows even a failure. */
    int (*start)(struct subscriber *subscriber, struct daemon *daemon, struct error *error);
    void (*stop)(struct subscriber *subscriber);
    /* A session's record for the audit log, whether or not there is a log. */
    void (*hear_record)(struct subscriber *subscriber, const struct session *session, const cJSON *record);
    /* A gate's `tool` or `end`. */
    void (*hear_gate)(struct subscriber *subscriber, const struct session *session, const cJSON *message);
    /* It is about to be freed. */
    void (*forget)(struct subscriber *subscriber, const struct session *session);
    /* Adds to `answer` what lets the connection in. */
    int (*invite)(struct subscriber *subscriber, const struct connection *connection, cJSON *answer,
                  struct error *error);
};

/* The handlers of `tool` and `dashboard`. */
int subscriber_on_tool(struct connection *connection, const cJSON *message, struct error *error);
int subscriber_on_dashboard(struct connection *connection, const cJSON *message, struct error *error);
