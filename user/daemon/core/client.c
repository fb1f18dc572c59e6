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
    MAX_PARTIES = 1 << 16,
    LONGEST_GRANT = 256,
};

struct party *party_find(const struct session *session, int64_t number)
{
    return number ? table_get(&session->parties, &number, sizeof(number)) : NULL;
}

int party_hear(struct session *session, const cJSON *message, struct error *error)
{
    int64_t number = fields_integer(message, "party", 0);
    const char *grant = fields_text(message, "grant");

    session->speaker = party_find(session, number);
    if (session->speaker || !number)
        return 0;
    if (!grant || strlen(grant) > LONGEST_GRANT || session->parties.count >= MAX_PARTIES)
        return error_set(error, -EINVAL,
                         "a session has at most %d parties, each with a grant of at most %d bytes",
                         MAX_PARTIES, LONGEST_GRANT);

    struct party *party = memory_new(1, sizeof(*party));

    *party = (struct party){.number = number, .grant = memory_copy(grant), .notes = cJSON_CreateArray()};
    (void)snprintf(party->id, sizeof(party->id), "%s.%" PRId64, session->id, number);
    table_put(&session->parties, &number, sizeof(number), party);
    session->speaker = party;
    return 0;
}

static bool party_end(void *party, void *context)
{
    struct session *session = context;

    session->speaker = party;
    custody_end(session);
    session->speaker = NULL;
    return true;
}

static bool party_free(void *value, void *context)
{
    struct party *party = value;
    struct session *session = context;

    session->speaker = party;
    admission_forget(session);
    session->speaker = NULL;
    cJSON_Delete(party->notes);
    free(party->grant);
    free(party);
    return false;
}

static void end_calls(struct session *session, int64_t party)
{
    struct call_list *answered[] = {&session->recent, &session->retiring};

    if (session->budget)
        watch_catch_up(session->daemon);
    TAILQ_FOREACH_SAFE(call, &session->in_flight, link) {
        if (call->party == party)
            call_abandon(call);
    }
    for (size_t i = 0; i < ARRAY_SIZE(answered); i++) {
        TAILQ_FOREACH_SAFE(call, answered[i], link) {
            if (call->party == party && allowance_kills(&call->allowance, RESOURCE_ON_SESSION_END))
                call_kill(call);
        }
    }
}

int party_on_leave(struct peer *peer, const cJSON *message, struct error *error)
{
    struct session *session = peer->session;
    struct party *party = session ? TAKE(session->speaker) : NULL;

    (void)error;
    if (party) {
        if (session->phase == SESSION_OPEN)
            end_calls(session, party->number);
        party_end(party, session);
        record_party_end(session, party, record_read_end_reason(message));
        table_remove(&session->parties, &party->number, sizeof(party->number));
        party_free(party, session);
    }
    channel_send(peer->channel, fields_new("left"));
    return 0;
}

void parties_end(struct session *session)
{
    session->speaker = NULL;
    table_filter(&session->parties, party_end, session);
}

void parties_release(struct session *session)
{
    table_filter(&session->parties, party_free, session);
    table_release(&session->parties, NULL);
}
