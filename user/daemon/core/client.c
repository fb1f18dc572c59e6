#include "daemon/core/client.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "daemon/core/call.h"
#include "daemon/core/probe_events.h"

enum {
    MAX_CLIENTS = 1 << 16,
    LONGEST_GRANT = 256,
};

struct client *client_find(struct session *session, int64_t number)
{
    return number ? table_get(&session->clients, &number, sizeof(number)) : &session->own_client;
}

int client_get(struct session *session, int64_t number, const char *grant, struct client **client,
               struct error *error)
{
    assert(session);
    *client = client_find(session, number);
    if (*client)
        return 0;
    if (!grant || strlen(grant) > LONGEST_GRANT || session->clients.count >= MAX_CLIENTS)
        return error_set(error, -EINVAL,
                         "a session has at most %d parties, each with a grant of at most %d bytes",
                         MAX_CLIENTS, LONGEST_GRANT);
    *client = memory_new(1, sizeof(**client));
    **client = (struct client){.session = session, .number = number, .grant = memory_copy(grant)};
    (void)snprintf((*client)->id, sizeof((*client)->id), "%s.%" PRId64, session->id, number);
    table_put(&session->clients, &number, sizeof(number), *client);
    return 0;
}

void client_announce_decision(const struct client *client, const struct call_decision *decision)
{
    log_debug("call %s-%" PRId64 ": %s", client->session->id, decision->number,
              decision->is_held ? "held"
              : decision->rule  ? "denied"
                                : "allowed");
    session_announce_start(client->session);
    PUBLISH(client->session->daemon, call_decided, client, decision);
}

/* These two have the form that table_filter() takes. */
static bool client_end(void *client, void *session)
{
    PUBLISH(((struct session *)session)->daemon, client_ending, client);
    return true;
}

static bool client_free(void *value, void *session)
{
    struct client *client = value;

    PUBLISH(((struct session *)session)->daemon, client_freeing, client);
    notes_release(&client->notes);
    free(client->grant);
    if (client->number)
        free(client);
    return false;
}

static void end_calls(struct session *session, int64_t client)
{
    if (session->budget)
        probe_events_catch_up(session->daemon);
    TAILQ_FOREACH_SAFE(call, &session->in_flight, link) {
        if (call->client == client)
            call_abandon(call);
    }
    SESSION_FOREACH_CALL(call, session) {
        if (call->client == client && limits_kill(&call->facts.limits, RESOURCE_ON_SESSION_END))
            call_kill(call);
    }
}

void client_leave(struct client *client, const char *reason)
{
    struct session *session = client->session;

    assert(client->number);
    if (session->phase == SESSION_OPEN)
        end_calls(session, client->number);
    client_end(client, session);
    PUBLISH(session->daemon, client_left, client, reason);
    table_remove(&session->clients, &client->number, sizeof(client->number));
    client_free(client, session);
}

void clients_end(struct session *session)
{
    table_filter(&session->clients, client_end, session);
    client_end(&session->own_client, session);
}

void clients_release(struct session *session)
{
    table_filter(&session->clients, client_free, session);
    table_release(&session->clients, NULL);
    client_free(&session->own_client, session);
}
