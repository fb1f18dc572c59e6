#include "daemon/waiting/held.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/conn/call_check.h"
#include "daemon/conn/connection.h"
#include "daemon/conn/describe.h"
#include "protocol/fields.h"

enum {
    FORGET_AFTER_MS = 3000, /* a gate asks again each second */
};

struct held_call *held_find(const struct held_calls *held, const struct session *session, int64_t number)
{
    struct held_call *call;

    TAILQ_FOREACH(call, &held->list, link) {
        if (call->session == session && call->number == number)
            break;
    }
    return call;
}

static void insert_by_turn(struct held_calls *held, struct held_call *call)
{
    struct held_call *other;

    TAILQ_FOREACH_REVERSE(other, &held->list, held_list, link) {
        if (other->session->user == call->session->user)
            break;
    }
    call->turn = wait_turn(other ? other->turn : 0, held->served);
    TAILQ_FOREACH_REVERSE(other, &held->list, held_list, link) {
        if (other->turn <= call->turn)
            break;
    }
    if (other)
        TAILQ_INSERT_AFTER(&held->list, other, call, link);
    else
        TAILQ_INSERT_HEAD(&held->list, call, link);
}

struct held_call *held_note_request(struct held_calls *held, struct session *session,
                                    const struct admit_message *admit)
{
    struct held_call *call = held_find(held, session, admit->call.number);
    int64_t now = clock_monotonic();

    if (!call) {
        call = memory_new(1, sizeof(*call));
        call->session = session;
        call->number = admit->call.number;
        call->tool = memory_copy(admit->call.tool);
        call->limits =
            call_limits(session, &(struct call_request){.tool = call->tool, .resources = admit->resources});
        /* An earlier daemon may have held it too. */
        call->since = now - MIN(MAX(admit->waited_ms, 0), now);
        insert_by_turn(held, call);
    }
    call->asked_at = now;
    return call;
}

bool held_answer(const struct held_call *call, const struct client *client, const struct admit_message *admit)
{
    struct connection *gate = session_gate(call->session);

    if (call->is_stopped) {
        struct call_decision decision = call_decision_of(&admit->call, "kill");

        SEND(gate, OP_VERDICT,
             .verdict = {call->number,
                         .reason = "an operator stopped it while it waited. Ask before you try again."});
        client_announce_decision(client, &decision);
        return true;
    }
    if (call->is_let_in)
        return false;

    CLEANUP(freep) char *text = memory_format(WAITS_FORMAT, call->tool, call->cause);

    SEND(gate, OP_VERDICT, .verdict = {call->number, .wait = text});
    return true;
}

bool held_stop(struct held_calls *held, const struct session *session, const char *id)
{
    char own_id[CALL_ID_SIZE];
    struct held_call *call;

    TAILQ_FOREACH(call, &held->list, link) {
        call_format_id(call->session, call->number, own_id);
        if (call->session == session && text_equal(own_id, id))
            break;
    }
    if (call) {
        call->is_stopped = true;
        SEND(session_gate(session), OP_ROOM, .room.number = call->number);
    }
    return call;
}

void held_remove(struct held_calls *held, struct held_call *call)
{
    TAILQ_REMOVE(&held->list, call, link);
    free(call->tool);
    free(call->cause);
    free(call);
}

void held_remove_session(struct held_calls *held, const struct session *session)
{
    TAILQ_FOREACH_SAFE(call, &held->list, link) {
        if (call->session == session)
            held_remove(held, call);
    }
}

void held_find_levels(struct held_calls *held, struct table *levels, int64_t now)
{
    TAILQ_FOREACH_SAFE(call, &held->list, link) {
        if (now - call->asked_at > FORGET_AFTER_MS) {
            held_remove(held, call);
            continue;
        }
        call->level = levels_find(levels, call->session);
    }
}

void held_let_in(struct held_calls *held, int64_t now)
{
    struct held_call *call;

    TAILQ_FOREACH(call, &held->list, link) {
        if (call->is_let_in)
            levels_count_starting(call->level, call->session, &call->limits);
    }
    TAILQ_FOREACH(call, &held->list, link) {
        if (call->is_let_in)
            continue;

        struct wait_shortage shortage = wait_shortage_at_start(call->level);

        if (shortage.level && now - call->since < level_max_wait(shortage.level)) {
            call->cause = call->cause ?: levels_describe(shortage);
            continue;
        }
        call->is_let_in = true;
        levels_count_starting(call->level, call->session, &call->limits);
        held->served = MAX(held->served, call->turn);
        if (call->cause)
            SEND(session_gate(call->session), OP_ROOM, .room.number = call->number);
    }
}

static cJSON *describe_held(const struct held_call *held)
{
    struct call call = {
        .session = held->session,
        .facts = {.tool = held->tool, .limits = held->limits, .started = held->since},
        .wait.held_ms = clock_monotonic() - held->since,
    };

    call_format_id(held->session, held->number, call.id);

    cJSON *description = describe_call(&call);

    fields_add_text(description, "waiting", "held");
    fields_add_text(description, "waits_for", held->cause);
    return description;
}

void held_list(const struct held_calls *held, const struct session *session, cJSON *descriptions)
{
    const struct held_call *call;

    TAILQ_FOREACH(call, &held->list, link) {
        if (call->session == session && call->cause)
            cJSON_AddItemToArray(descriptions, describe_held(call));
    }
}
