#include "daemon/core/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/api/admit.h"
#include "daemon/core/probe_events.h"
#include "daemon/report/audit_events.h"
#include "daemon/sandboxes/session_ledger.h"
#include "protocol/fields.h"

enum {
    MAX_CLIENTS = 1 << 16,
    LONGEST_GRANT = 256,
};

struct client *client_find(const struct session *session, int64_t number)
{
    return number ? table_get(&session->clients, &number, sizeof(number)) : NULL;
}

int client_hear(struct session *session, const cJSON *message, struct error *error)
{
    int64_t number = fields_integer(message, "party", 0);
    const char *grant = fields_text(message, "grant");

    session->speaker = client_find(session, number);
    if (session->speaker || !number)
        return 0;
    if (!grant || strlen(grant) > LONGEST_GRANT || session->clients.count >= MAX_CLIENTS)
        return error_set(error, -EINVAL,
                         "a session has at most %d parties, each with a grant of at most %d bytes",
                         MAX_CLIENTS, LONGEST_GRANT);

    struct client *client = memory_new(1, sizeof(*client));

    *client = (struct client){.number = number, .grant = memory_copy(grant), .notes = cJSON_CreateArray()};
    (void)snprintf(client->id, sizeof(client->id), "%s.%" PRId64, session->id, number);
    table_put(&session->clients, &number, sizeof(number), client);
    session->speaker = client;
    return 0;
}

static bool client_end(void *client, void *context)
{
    struct session *session = context;

    session->speaker = client;
    session_ledger_end(session);
    session->speaker = NULL;
    return true;
}

static bool client_free(void *value, void *context)
{
    struct client *client = value;
    struct session *session = context;

    session->speaker = client;
    admission_forget(session);
    session->speaker = NULL;
    cJSON_Delete(client->notes);
    free(client->grant);
    free(client);
    return false;
}

static void end_calls(struct session *session, int64_t client)
{
    struct call_list *answered[] = {&session->recent, &session->kept_for_jobs};

    if (session->budget)
        probe_events_catch_up(session->daemon);
    TAILQ_FOREACH_SAFE(call, &session->in_flight, link) {
        if (call->client == client)
            call_abandon(call);
    }
    for (size_t i = 0; i < ARRAY_SIZE(answered); i++) {
        TAILQ_FOREACH_SAFE(call, answered[i], link) {
            if (call->client == client && limits_kill(&call->limits, RESOURCE_ON_SESSION_END))
                call_kill(call);
        }
    }
}

int client_on_leave(struct connection *connection, const cJSON *message, struct error *error)
{
    struct session *session = connection->session;
    struct client *client = session ? TAKE(session->speaker) : NULL;

    (void)error;
    if (client) {
        if (session->phase == SESSION_OPEN)
            end_calls(session, client->number);
        client_end(client, session);
        record_client_end(session, client, record_read_end_reason(message));
        table_remove(&session->clients, &client->number, sizeof(client->number));
        client_free(client, session);
    }
    channel_send(connection->channel, fields_new("left"));
    return 0;
}

void clients_end(struct session *session)
{
    session->speaker = NULL;
    table_filter(&session->clients, client_end, session);
}

void clients_release(struct session *session)
{
    table_filter(&session->clients, client_free, session);
    table_release(&session->clients, NULL);
}
