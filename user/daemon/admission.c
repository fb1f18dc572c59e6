#include "daemon/admission.h"

#include <errno.h>

#include "control/fields.h"
#include "daemon/intake.h"
#include "daemon/record.h"
#include "policy/policy.h"
#include "util/clock.h"

struct charges {
    struct charge items[POLICY_MAX_CHARGES];
    const char *rules[POLICY_MAX_CHARGES];
    size_t count;
};

static int read_charges(const cJSON *array, struct charges *charges, struct error *error)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, array) {
        if (charges->count == POLICY_MAX_CHARGES)
            return error_set(error, -E2BIG, "a call has more than %d counters", POLICY_MAX_CHARGES);

        int r = charge_from_json(item, &charges->items[charges->count], error);
        const char *rule = fields_text(item, "rule");

        if (r < 0)
            return r;
        charges->rules[charges->count] = rule ? rule : charges->items[charges->count].counter;
        charges->count++;
    }
    return 0;
}

/* The rule of the counter that is full, or NULL if every charge was taken. */
static const char *take_charges(struct session *session, const struct charges *charges, cJSON *verdict)
{
    struct counter_owners owners;
    struct counter_denial denial;

    for (size_t scope = 0; scope < ARRAY_SIZE(owners.owner); scope++)
        owners.owner[scope] = session->owners[scope];
    if (counters_admit(session->daemon->counters, &owners, charges->items, charges->count, clock_wall(),
                       &denial) == 0)
        return NULL;
    fields_add_integer(verdict, "charge", (int64_t)denial.charge);
    fields_add_integer(verdict, "retry_after", denial.retry_after);
    return charges->rules[denial.charge];
}

int admission_decide(struct session *session, const cJSON *message, cJSON **answer, struct error *error)
{
    struct call_request request = {
        .number = fields_integer(message, "n", 0),
        .tool = fields_text(message, "tool"),
        .words = fields_get(message, "words"),
    };
    const char *rule = fields_text(message, "rule");
    struct call *call = NULL;
    struct charges charges = {0};
    struct error refusal;
    int r = resources_from_json(fields_get(message, "resources"), &request.resources, error);

    if (r == 0)
        r = read_charges(fields_get(message, "charges"), &charges, error);
    if (r < 0)
        return r;

    cJSON *verdict = fields_new("verdict");

    /* The budget comes first, so that a call which cannot be fenced uses up no counter. */
    if (call_admit(session, &request, &call, &refusal) < 0) {
        fields_add_text(verdict, "reason", refusal.text);
        rule = "capacity";
    } else if (!rule) {
        rule = take_charges(session, &charges, verdict);
    }
    if (call && rule && !session->observe)
        call_withdraw(TAKE(call));
    if (call)
        intake_publish(session);
    record_call_start(session, request.number, fields_text(message, "request_id"), request.tool, rule);
    fields_add_integer(verdict, "n", request.number);
    fields_add_flag(verdict, "allow", call);
    *answer = verdict;
    return 0;
}
