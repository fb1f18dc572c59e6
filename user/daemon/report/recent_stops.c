#include "daemon/report/recent_stops.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/conn/call_check.h"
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

/* The oldest stop of the user who has most. */
static struct stop *find_oldest_of_busiest(const struct stop_list *stops)
{
    struct stop *found = NULL;
    struct stop *stop;
    size_t most = 0;

    TAILQ_FOREACH(stop, stops, link) {
        size_t own = 1;

        for (const struct stop *newer = TAILQ_FIRST(stops); newer != stop; newer = TAILQ_NEXT(newer, link))
            own += newer->owner == stop->owner;
        if (own >= most) {
            most = own;
            found = stop;
        }
    }
    return found;
}

/* The stop that `next` replaces, or NULL. */
static struct stop *find_displaced(const struct stop_list *stops, struct stop *next)
{
    struct stop *oldest_own = NULL;
    struct stop *stop;
    size_t count = 0;
    size_t own = 0;

    TAILQ_FOREACH(stop, stops, link) {
        if (is_repeat(stop, next)) {
            next->count += stop->count;
            return stop;
        }
        count++;
        if (stop->owner == next->owner && ++own == MAX_STOPS_OF_USER)
            oldest_own = stop;
    }
    return oldest_own ?: count == MAX_STOPS ? find_oldest_of_busiest(stops) : NULL;
}

void recent_stops_add(struct stop_list *stops, const struct session *session, const char *call,
                      const char *tool, const char *action, const char *reason)
{
    struct stop *stop = memory_new(1, sizeof(*stop));

    *stop = (struct stop){.uid = session->uid,
                          .owner = session->user->uid,
                          .time = clock_monotonic(),
                          .count = 1,
                          .action = action};
    memcpy(stop->session, session->id, sizeof(stop->session));
    (void)snprintf(stop->call, sizeof(stop->call), "%s", call ?: "");
    (void)snprintf(stop->name, sizeof(stop->name), "%s", session->name ?: "");
    (void)snprintf(stop->tool, sizeof(stop->tool), "%s", tool ?: "");
    (void)snprintf(stop->reason, sizeof(stop->reason), "%s", reason);

    struct stop *displaced = find_displaced(stops, stop);

    if (displaced)
        TAILQ_REMOVE(stops, displaced, link);
    free(displaced);
    TAILQ_INSERT_HEAD(stops, stop, link);
}

void recent_stops_release(struct stop_list *stops)
{
    TAILQ_FOREACH_SAFE(stop, stops, link)
        free(stop);
    TAILQ_INIT(stops);
}

static struct stop_list *stops_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, recent_stops_feature);
}

static void add_for_call(const struct session *session, const struct call *call, const char *action,
                         const char *reason)
{
    recent_stops_add(stops_of(session->daemon), session, call ? call->id : NULL,
                     call ? call->facts.tool : NULL, action, reason);
}

static void on_call_decided(const struct client *client, const struct call_decision *decision)
{
    const struct session *session = client->session;
    char id[CALL_ID_SIZE];

    if (!decision->rule || decision->is_held)
        return;
    call_format_id(session, decision->number, id);
    recent_stops_add(stops_of(session->daemon), session, id, decision->tool,
                     call_decision_denies(session, decision) ? "deny" : "observe", decision->rule);
}

static void on_limit_hit(const struct session *session, const struct call *call, const struct job *job,
                         const struct breach *breach, enum limit_action action)
{
    CLEANUP(buffer_release) struct buffer reason = {0};

    (void)job;
    if (breach->level != BREACH_CALL)
        buffer_add_format(&reason, "%s ", breach_level_name(breach->level));
    buffer_add_format(&reason, "%s limit of ", resource_name(breach->resource));
    resource_format(breach->resource, breach->max, &reason);
    add_for_call(session, call, limit_action_name(action), buffer_text(&reason));
}

static void on_operator_killed(const struct session *session, const struct call *call, const struct job *job,
                               uid_t operator_uid)
{
    (void)operator_uid;
    add_for_call(session, call, "kill", job ? "an operator stopped a job" : "an operator stopped it");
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

static int on_stops(const struct control_request *request, struct error *error)
{
    struct connection *connection = request->connection;
    const struct stop *stop;

    (void)error;
    TAILQ_FOREACH(stop, stops_of(connection->daemon), link) {
        if (connection_acts_for(connection, stop->uid))
            connection_send_document(connection, OP_LISTED_STOP, describe(stop));
    }
    SEND(connection, OP_DONE);
    return 0;
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct stop_list *stops = memory_new(1, sizeof(*stops));

    (void)options, (void)error;
    TAILQ_INIT(stops);
    FEATURE_DATA(&services->daemon, recent_stops_feature) = stops;
    return 0;
}

static void release(struct services *services)
{
    struct stop_list *stops = stops_of(&services->daemon);

    if (stops)
        recent_stops_release(stops);
    free(stops);
}

struct feature recent_stops_feature = {
    .events.call_decided = on_call_decided,
    .events.limit_hit = on_limit_hit,
    .events.operator_killed = on_operator_killed,
    .requests[OP_STOPS] = on_stops,
    .start = start,
    .release = release,
};
