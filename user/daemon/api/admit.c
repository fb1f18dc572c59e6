#include "daemon/api/admit.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/api/fast_reply.h"
#include "daemon/core/client.h"
#include "daemon/core/new_job_target.h"
#include "daemon/report/audit_events.h"
#include "daemon/restart/drain.h"
#include "daemon/sandboxes/orphan_destroy.h"
#include "daemon/sandboxes/session_ledger.h"
#include "protocol/fields.h"

struct charges {
    struct charge items[STATE_MAX_CHARGES];
    const char *rules[STATE_MAX_CHARGES];
    size_t count;
    bool has_ceiling;
};

struct ruling {
    const char *rule; /* what denies the call, or NULL */
    bool binding;     /* even under `observe` */
};

static int read_charges(const cJSON *array, struct charges *charges, struct error *error)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, array) {
        if (charges->count == STATE_MAX_CHARGES)
            return error_set(error, -E2BIG, "a call has more than %d counters", STATE_MAX_CHARGES);

        struct charge *charge = &charges->items[charges->count];
        int r = charge_from_json(item, charge, error);
        const char *rule = fields_text(item, "rule");

        if (r < 0)
            return r;
        charges->rules[charges->count++] = rule ? rule : charge->counter;
        charges->has_ceiling |= charge->ceiling;
    }
    return 0;
}

/* A call that the user's rules deny uses up none of the user's counters. */
static void waive_own_charges(struct charges *charges)
{
    for (size_t i = 0; i < charges->count; i++) {
        if (!charges->items[i].ceiling)
            charges->items[i].amount = 0;
    }
}

static struct state_call identify(const struct chore *chore)
{
    const cJSON *message = chore->message;

    return (struct state_call){
        .uid = chore->party.uid,
        .session = chore->counted_as,
        .name = chore->party.name,
        .grant = chore->party.grant,
        .number = fields_integer(message, "n", 0),
        .again = fields_flag(message, "again"),
        .observe = chore->observe,
    };
}

static void settle(struct chore *chore)
{
    struct state_call call = identify(chore);

    state_settle(chore->daemon->state, &call,
                 text_equal(fields_text(chore->message, "outcome") ?: "", "rpc_error"), clock_wall());
}

void admission_settle(struct session *session, const cJSON *message)
{
    struct chore chore = chore_of(session, message, settle, NULL);

    clerk_submit(&chore);
}

static void forget(struct chore *chore)
{
    custody_free(chore->custody);
    state_forget_session(chore->daemon->state, chore->counted_as);
}

void admission_forget(struct session *session)
{
    struct chore chore = chore_of(session, NULL, forget, NULL);

    if (chore.custody)
        estate_free(TAKE(chore.custody->estate));
    clerk_submit(&chore);
    if (!session->speaker)
        clerk_forget(session->daemon->clerk, session);
}

static struct ruling take_charges(const struct chore *chore, const struct charges *charges)
{
    struct state_call call = identify(chore);
    cJSON *verdict = chore->answer;
    struct counter_denial denial;
    struct error failure;

    call.charges = charges->items;
    call.charge_count = charges->count;

    int r = charges->count ? state_admit(chore->daemon->state, &call, clock_wall(), &denial, &failure) : 0;

    if (r == 0)
        return (struct ruling){0};
    if (r != -EDQUOT) {
        CLEANUP(freep) char *reason = memory_format("it could not be counted: %s", failure.text);

        fields_add_text(verdict, "reason", reason);
        return (struct ruling){"state", charges->has_ceiling};
    }
    fields_add_integer(verdict, "charge", (int64_t)denial.charge);
    fields_add_integer(verdict, "retry_after", denial.retry_after);
    return (struct ruling){charges->rules[denial.charge], charges->items[denial.charge].ceiling};
}

static bool is_refused(const struct chore *chore)
{
    return chore->rule && (chore->binding || !chore->observe);
}

static void count_charges(struct chore *chore, struct charges *charges)
{
    struct ruling ruling = {.rule = fields_text(chore->message, "rule")};
    CLEANUP(freep) char *full = custody_reserve(chore, &ruling.binding);

    if (full && (ruling.binding || !ruling.rule))
        ruling.rule = full;
    if (!ruling.rule) {
        ruling = take_charges(chore, charges);
    } else if (chore->observe && charges->has_ceiling && !ruling.binding) {
        waive_own_charges(charges);

        struct ruling ceiling = take_charges(chore, charges);

        if (ceiling.binding)
            ruling = ceiling;
    }
    chore->rule = ruling.rule ? memory_copy(ruling.rule) : NULL;
    chore->binding = ruling.binding;
    if (is_refused(chore))
        custody_release(chore);
}

static int read_request(const cJSON *message, struct call_request *request, struct error *error)
{
    *request = (struct call_request){
        .number = fields_integer(message, "n", 0),
        .tool = fields_text(message, "tool"),
        .words = fields_get(message, "words"),
    };
    return resources_from_json(fields_get(message, "resources"), &request->resources, error);
}

/* Gives NULL, and a rule for the chore, if the call cannot have a budget. */
static struct call *fence(struct chore *chore, const struct call_request *request)
{
    CLEANUP(freep) char *draining = drain_refusal(chore->session);
    struct call *call = NULL;

    if (draining || call_admit(chore->session, request, &call, &chore->error) < 0) {
        fields_add_text(chore->answer, "reason", draining ?: chore->error.text);
        free(chore->rule);
        chore->rule = memory_copy(draining ? "unavailable" : "capacity");
    }
    return call;
}

static void send_verdict(struct chore *chore, bool allow)
{
    fields_add_flag(chore->answer, "allow", allow);
    if (chore->peer)
        channel_send(chore->peer->channel, TAKE(chore->answer));
}

static void announce(struct chore *chore, const struct call_request *request, struct call *call)
{
    struct session *session = chore->session;
    const char *request_id = fields_text(chore->message, "request_id");
    const char *hold = session->observe ? fields_text(chore->message, "hold") : NULL;

    if (call) {
        call->read_at = fields_integer(chore->message, "at", 0);
        turn_admit(call, fields_text(chore->message, "turn"));
        intake_publish(session);
        lull_mark(session, chore->answer);
    }
    /* First, so that the gate goes on while the record is made. */
    send_verdict(chore, call);
    if (hold && !chore->rule)
        record_call_hold(session, request->number, request_id, request->tool, hold);
    else
        record_call_start(session, request->number, request_id, request->tool, chore->rule);
    /* The server has a tapped call already, so all that can be denied is its processes. */
    if (call && session->lag && is_refused(chore))
        call_halt(call, memory_format("forkfence: stopped %s: %s denies it.", call->tool, chore->rule));
}

static void count_later(struct chore *chore)
{
    struct charges charges = {0};

    (void)read_charges(fields_get(chore->message, "charges"), &charges, &chore->error);
    count_charges(chore, &charges);
}

static void announce_later(struct chore *chore)
{
    int64_t party = fields_integer(chore->message, "party", 0);
    struct call_request request;

    if (!chore->session)
        return;
    (void)read_request(chore->message, &request, &chore->error);
    chore->session->speaker = party_find(chore->session, party);
    if (party && !chore->session->speaker)
        send_verdict(chore, false);
    else
        announce(chore, &request, is_refused(chore) ? NULL : fence(chore, &request));
    chore->session->speaker = NULL;
}

int admission_decide(struct session *session, const cJSON *message, struct error *error)
{
    struct call_request request;
    struct charges charges = {0};
    bool creates = cJSON_GetArraySize(fields_get(message, "sandboxes")) > 0;
    int r = read_request(message, &request, error)
                ?: read_charges(fields_get(message, "charges"), &charges, error);

    if (r < 0)
        return r;
    if (session->lag && session->daemon->clerk)
        charges.count = 0;
    if (creates)
        custody_begin(session);

    struct chore chore = chore_of(session, message, count_later, announce_later);

    chore.answer = fields_new("verdict");
    fields_add_integer(chore.answer, "n", request.number);

    /* The budget comes first, so that a call which cannot be fenced uses up no counter. */
    struct call *call = fence(&chore, &request);

    if (call && session->daemon->clerk && (charges.count || creates)) {
        /* While it waits, it must not be taken for the cause of a process. */
        call_withdraw(call);
        clerk_submit(&chore);
        return 0;
    }
    if (call)
        count_charges(&chore, &charges);
    if (call && is_refused(&chore) && !session->lag)
        call_withdraw(TAKE(call));
    announce(&chore, &request, call);
    cJSON_Delete(chore.answer);
    free(chore.rule);
    return 0;
}
