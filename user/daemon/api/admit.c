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

struct denial {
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

static struct state_call identify(const struct store_task *task)
{
    const cJSON *message = task->message;

    return (struct state_call){
        .uid = task->client.uid,
        .session = task->counted_as,
        .name = task->client.name,
        .grant = task->client.grant,
        .number = fields_integer(message, "n", 0),
        .again = fields_flag(message, "again"),
        .observe = task->observe,
    };
}

static void settle(struct store_task *task)
{
    struct state_call call = identify(task);

    state_settle(task->daemon->state, &call,
                 text_equal(fields_text(task->message, "outcome") ?: "", "rpc_error"), clock_wall());
}

void admission_settle(struct session *session, const cJSON *message)
{
    struct store_task task = store_task_of(session, message, settle, NULL);

    store_queue_submit(&task);
}

static void forget(struct store_task *task)
{
    session_ledger_free(task->session_ledger);
    state_forget_session(task->daemon->state, task->counted_as);
}

void admission_forget(struct session *session)
{
    struct store_task task = store_task_of(session, NULL, forget, NULL);

    if (task.session_ledger)
        orphan_destroy_free(TAKE(task.session_ledger->orphan_destroy));
    store_queue_submit(&task);
    if (!session->speaker)
        store_queue_forget(session->daemon->store_queue, session);
}

static struct denial take_charges(const struct store_task *task, const struct charges *charges)
{
    struct state_call call = identify(task);
    cJSON *verdict = task->answer;
    struct counter_denial denial;
    struct error failure;

    call.charges = charges->items;
    call.charge_count = charges->count;

    int r = charges->count ? state_admit(task->daemon->state, &call, clock_wall(), &denial, &failure) : 0;

    if (r == 0)
        return (struct denial){0};
    if (r != -EDQUOT) {
        CLEANUP(freep) char *reason = memory_format("it could not be counted: %s", failure.text);

        fields_add_text(verdict, "reason", reason);
        return (struct denial){"state", charges->has_ceiling};
    }
    fields_add_integer(verdict, "charge", (int64_t)denial.charge);
    fields_add_integer(verdict, "retry_after", denial.retry_after);
    return (struct denial){charges->rules[denial.charge], charges->items[denial.charge].ceiling};
}

static bool is_refused(const struct store_task *task)
{
    return task->rule && (task->binding || !task->observe);
}

static void count_charges(struct store_task *task, struct charges *charges)
{
    struct denial denial = {.rule = fields_text(task->message, "rule")};
    CLEANUP(freep) char *full = session_ledger_reserve(task, &denial.binding);

    if (full && (denial.binding || !denial.rule))
        denial.rule = full;
    if (!denial.rule) {
        denial = take_charges(task, charges);
    } else if (task->observe && charges->has_ceiling && !denial.binding) {
        waive_own_charges(charges);

        struct denial ceiling = take_charges(task, charges);

        if (ceiling.binding)
            denial = ceiling;
    }
    task->rule = denial.rule ? memory_copy(denial.rule) : NULL;
    task->binding = denial.binding;
    if (is_refused(task))
        session_ledger_release(task);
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

/* Gives NULL, and a rule for the store task, if the call cannot have a budget. */
static struct call *fence(struct store_task *task, const struct call_request *request)
{
    CLEANUP(freep) char *draining = drain_refusal(task->session);
    struct call *call = NULL;

    if (draining || call_admit(task->session, request, &call, &task->error) < 0) {
        fields_add_text(task->answer, "reason", draining ?: task->error.text);
        free(task->rule);
        task->rule = memory_copy(draining ? "unavailable" : "capacity");
    }
    return call;
}

static void send_verdict(struct store_task *task, bool allow)
{
    fields_add_flag(task->answer, "allow", allow);
    if (task->connection)
        channel_send(task->connection->channel, TAKE(task->answer));
}

static void announce(struct store_task *task, const struct call_request *request, struct call *call)
{
    struct session *session = task->session;
    const char *request_id = fields_text(task->message, "request_id");
    const char *hold = session->observe ? fields_text(task->message, "hold") : NULL;

    if (call) {
        call->read_at = fields_integer(task->message, "at", 0);
        turn_admit(call, fields_text(task->message, "turn"));
        new_job_target_publish(session);
        fast_reply_mark(session, task->answer);
    }
    /* First, so that the gate goes on while the record is made. */
    send_verdict(task, call);
    if (hold && !task->rule)
        record_call_hold(session, request->number, request_id, request->tool, hold);
    else
        record_call_start(session, request->number, request_id, request->tool, task->rule);
    /* The server has a tapped call already, so all that can be denied is its processes. */
    if (call && session->tap_sync && is_refused(task))
        call_halt(call, memory_format("forkfence: stopped %s: %s denies it.", call->tool, task->rule));
}

static void count_later(struct store_task *task)
{
    struct charges charges = {0};

    (void)read_charges(fields_get(task->message, "charges"), &charges, &task->error);
    count_charges(task, &charges);
}

static void announce_later(struct store_task *task)
{
    int64_t client = fields_integer(task->message, "party", 0);
    struct call_request request;

    if (!task->session)
        return;
    (void)read_request(task->message, &request, &task->error);
    task->session->speaker = client_find(task->session, client);
    if (client && !task->session->speaker)
        send_verdict(task, false);
    else
        announce(task, &request, is_refused(task) ? NULL : fence(task, &request));
    task->session->speaker = NULL;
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
    if (session->tap_sync && session->daemon->store_queue)
        charges.count = 0;
    if (creates)
        session_ledger_begin(session);

    struct store_task task = store_task_of(session, message, count_later, announce_later);

    task.answer = fields_new("verdict");
    fields_add_integer(task.answer, "n", request.number);

    /* The budget comes first, so that a call which cannot be fenced uses up no counter. */
    struct call *call = fence(&task, &request);

    if (call && session->daemon->store_queue && (charges.count || creates)) {
        /* While it waits, it must not be taken for the cause of a process. */
        call_withdraw(call);
        store_queue_submit(&task);
        return 0;
    }
    if (call)
        count_charges(&task, &charges);
    if (call && is_refused(&task) && !session->tap_sync)
        call_withdraw(TAKE(call));
    announce(&task, &request, call);
    cJSON_Delete(task.answer);
    free(task.rule);
    return 0;
}
