#include "daemon/admission.h"

#include <errno.h>

#include "control/fields.h"
#include "daemon/custody.h"
#include "daemon/intake.h"
#include "daemon/record.h"
#include "util/clock.h"
#include "util/text.h"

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

static struct state_call identify(const struct session *session, const cJSON *message)
{
    return (struct state_call){
        .uid = session->uid,
        .session = session->id,
        .name = session->name,
        .grant = session->grant,
        .number = fields_integer(message, "n", 0),
        .again = fields_flag(message, "again"),
        .observe = session->observe,
    };
}

void admission_settle(struct session *session, const cJSON *message)
{
    struct state_call call = identify(session, message);

    state_settle(session->daemon->state, &call,
                 text_equal(fields_text(message, "outcome") ?: "", "rpc_error"), clock_wall());
}

static struct ruling take_charges(struct session *session, const cJSON *message,
                                  const struct charges *charges, cJSON *verdict)
{
    struct state_call call = identify(session, message);
    struct counter_denial denial;
    struct error failure;

    call.charges = charges->items;
    call.charge_count = charges->count;

    int r = charges->count ? state_admit(session->daemon->state, &call, clock_wall(), &denial, &failure) : 0;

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

static bool admit(struct session *session, const cJSON *message, const struct call_request *request,
                  struct charges *charges, cJSON *verdict)
{
    struct ruling ruling = {.rule = fields_text(message, "rule")};
    const char *request_id = fields_text(message, "request_id");
    const char *hold = session->observe ? fields_text(message, "hold") : NULL;
    struct call *call = NULL;
    struct error refusal;

    /* The budget comes first, so that a call which cannot be fenced uses up no counter. */
    int r = call_admit(session, request, &call, &refusal);
    CLEANUP(freep) char *full = r < 0 ? NULL : custody_reserve(session, message, verdict, &ruling.binding);

    if (full && (ruling.binding || !ruling.rule))
        ruling.rule = full;
    if (r < 0) {
        fields_add_text(verdict, "reason", refusal.text);
        ruling.rule = "capacity";
    } else if (!ruling.rule) {
        ruling = take_charges(session, message, charges, verdict);
    } else if (session->observe && charges->has_ceiling && !ruling.binding) {
        waive_own_charges(charges);

        struct ruling ceiling = take_charges(session, message, charges, verdict);

        if (ceiling.binding)
            ruling = ceiling;
    }
    if (call && ruling.rule && (ruling.binding || !session->observe))
        call_withdraw(TAKE(call));
    if (!call)
        custody_release(session, message);
    if (call) {
        turn_admit(call, fields_text(message, "turn"));
        intake_publish(session);
    }
    if (hold && !ruling.rule)
        record_call_hold(session, request->number, request_id, request->tool, hold);
    else
        record_call_start(session, request->number, request_id, request->tool, ruling.rule);
    return call;
}

int admission_decide(struct session *session, const cJSON *message, cJSON **answer, struct error *error)
{
    struct call_request request = {
        .number = fields_integer(message, "n", 0),
        .tool = fields_text(message, "tool"),
        .words = fields_get(message, "words"),
    };
    struct charges charges = {0};
    int r = resources_from_json(fields_get(message, "resources"), &request.resources, error);

    if (r == 0)
        r = read_charges(fields_get(message, "charges"), &charges, error);
    if (r < 0)
        return r;

    cJSON *verdict = fields_new("verdict");

    fields_add_integer(verdict, "n", request.number);
    fields_add_flag(verdict, "allow", admit(session, message, &request, &charges, verdict));
    *answer = verdict;
    return 0;
}
