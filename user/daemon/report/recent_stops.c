#include "daemon/report/recent_stops.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "protocol/fields.h"

enum {
    MAX_STOPS = 256,
    MAX_STOPS_OF_USER = 32, /* so that one user cannot push out everyone's */
};

static bool is_repeat(const struct stop *stop, const struct stop *other)
{
    return text_equal(stop->session, other->session) && text_equal(stop->action, other->action) &&
           text_equal(stop->tool, other->tool) && text_equal(stop->reason, other->reason);
}

/* The stop that `next` replaces, or NULL. */
static struct stop *find_displaced(const struct daemon *daemon, struct stop *next)
{
    struct stop *oldest_own = NULL;
    struct stop *oldest = NULL;
    struct stop *stop;
    size_t count = 0;
    size_t own = 0;

    TAILQ_FOREACH(stop, &daemon->stops, link) {
        if (is_repeat(stop, next)) {
            next->count += stop->count;
            return stop;
        }
        oldest = stop;
        count++;
        if (stop->uid == next->uid && ++own == MAX_STOPS_OF_USER)
            oldest_own = stop;
    }
    return oldest_own ?: count == MAX_STOPS ? oldest : NULL;
}

void recent_stops_add(const struct session *session, const char *call, const char *tool, const char *action,
                      const char *reason)
{
    struct daemon *daemon = session->daemon;
    struct stop *stop = memory_new(1, sizeof(*stop));

    *stop = (struct stop){.uid = session->uid, .time = clock_monotonic(), .count = 1, .action = action};
    memcpy(stop->session, session->id, sizeof(stop->session));
    (void)snprintf(stop->call, sizeof(stop->call), "%s", call ?: "");
    (void)snprintf(stop->name, sizeof(stop->name), "%s", session->name ?: "");
    (void)snprintf(stop->tool, sizeof(stop->tool), "%s", tool ?: "");
    (void)snprintf(stop->reason, sizeof(stop->reason), "%s", reason);

    struct stop *displaced = find_displaced(daemon, stop);

    if (displaced)
        TAILQ_REMOVE(&daemon->stops, displaced, link);
    free(displaced);
    TAILQ_INSERT_HEAD(&daemon->stops, stop, link);
}

void recent_stops_add_breach(const struct session *session, const struct call *call,
                             const struct breach *breach, const char *action)
{
    CLEANUP(buffer_release) struct buffer reason = {0};

    if (breach->level != BREACH_CALL)
        buffer_add_format(&reason, "%s ", breach_level_name(breach->level));
    buffer_add_format(&reason, "%s limit of ", resource_name(breach->resource));
    resource_format(breach->resource, breach->max, &reason);
    recent_stops_add(session, call ? call->id : NULL, call ? call->tool : NULL, action, buffer_text(&reason));
}

void recent_stops_release(struct daemon *daemon)
{
    TAILQ_FOREACH_SAFE(stop, &daemon->stops, link)
        free(stop);
    TAILQ_INIT(&daemon->stops);
}

static cJSON *describe(const struct stop *stop)
{
    cJSON *message = fields_new("stop");

    fields_add_integer(message, "age_ms", clock_monotonic() - stop->time);
    fields_add_text(message, "session", stop->session);
    fields_add_text(message, "name", stop->name);
    fields_add_text(message, "call", *stop->call ? stop->call : NULL);
    fields_add_text(message, "tool", *stop->call ? stop->tool : NULL);
    fields_add_text(message, "action", stop->action);
    fields_add_text(message, "reason", stop->reason);
    fields_add_integer(message, "count", stop->count);
    return message;
}

int recent_stops_on_list(struct connection *connection, const cJSON *message, struct error *error)
{
    const struct stop *stop;

    (void)message, (void)error;
    TAILQ_FOREACH(stop, &connection->daemon->stops, link) {
        if (connection_acts_for(connection, stop->uid))
            channel_send(connection->channel, describe(stop));
    }
    channel_send(connection->channel, fields_new("done"));
    return 0;
}
