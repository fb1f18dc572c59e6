#include "gate/calls/call.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/calls/admit.h"
#include "gate/calls/approval.h"
#include "gate/sandboxes/call_effects.h"
#include "mcp/match_args.h"

static void call_set_text(struct gate_call *call, char *text)
{
    free(call->text);
    call->text = text;
}

void gate_call_tell_owner(struct gate_call *call)
{
    if (call->changed)
        call->changed(call->owner);
}

void call_table_stopped(struct call_table *calls, int64_t number, const char *text)
{
    struct gate_call *call = call_table_find(calls, number);

    if (!call || (call->state != CALL_RUNNING && call->state != CALL_ENDING))
        return;
    call_set_text(call, memory_copy(text));
    if (call->state == CALL_RUNNING) {
        call->state = CALL_STOPPED;
        gate_call_tell_owner(call);
    }
}

static void keep_notes(void *context, int64_t number, const cJSON *fate)
{
    const cJSON *notes = fields_get(fate, "notes");
    const cJSON *note;

    (void)number;
    cJSON_ArrayForEach(note, notes)
        gate_client_add_note(context, cJSON_GetStringValue(note));
}

static void on_fate(void *context, int64_t number, const cJSON *fate)
{
    const struct gate_client *client = context;
    struct gate_call *call = call_table_find(client->calls, number);
    const char *stopped = fields_text(fate, "stopped");

    keep_notes(context, number, fate);
    if (!call || call->state != CALL_ENDING) {
        gate_client_add_note(context, stopped);
        return;
    }
    if (stopped)
        call_set_text(call, memory_copy(stopped));
    call->state = CALL_ENDED;
    gate_call_tell_owner(call);
}

static cJSON *end_new(const struct gate_client *client, int64_t number, const char *outcome)
{
    cJSON *message = fields_new("end");

    fields_add_integer(message, "n", number);
    fields_add_text(message, "outcome", outcome);
    return gate_client_sign(client, message);
}

static cJSON *end_of(const struct gate_call *call, const char *outcome)
{
    cJSON *message = end_new(call->client, call->number, outcome);

    if (call->latency_us)
        fields_add_integer(message, "latency_us", call->latency_us);
    return message;
}

static void send_end(struct gate_client *client, cJSON *message, answer_callback *callback)
{
    link_ask(client->calls->link, message, callback, client);
}

/* After `rpc_error` the client must not try again, in any session, before the refund. */
static bool end_without_daemon(struct gate_call *call, const char *outcome)
{
    if (call->state != CALL_RUNNING || text_equal(outcome, "rpc_error") ||
        !link_allows_fast_reply(call->calls->link, call->fast_reply))
        return false;

    cJSON *message = end_of(call, outcome);

    fields_add_flag(message, "calm", true);
    link_tell_soon(call->calls->link, message);
    call->state = CALL_ENDED;
    return true;
}

void gate_call_end(struct gate_call *call, const char *outcome)
{
    call_queue_leave(call);
    if (end_without_daemon(call, outcome))
        return;
    call->state = call->admitted ? CALL_ENDING : CALL_ENDED;
    if (call->admitted)
        send_end(call->client, end_of(call, outcome), on_fate);
}

void gate_call_dismiss(struct gate_call *call, const char *outcome)
{
    call_queue_leave(call);
    call->state = CALL_ENDED;
    if (call->admitted)
        send_end(call->client, end_of(call, outcome), keep_notes);
}

static bool ceiling_denies(const struct gate_call *call)
{
    return call->ceiling_verdict && call->ceiling_verdict->decision == DECISION_DENY;
}

static bool ceiling_holds(const struct gate_call *call)
{
    return call->ceiling_verdict && call->ceiling_verdict->decision == DECISION_HOLD;
}

void gate_call_fail(struct gate_call *call, char *text)
{
    approval_take_back(call);
    call_queue_leave(call);
    call->state = CALL_DENIED;
    call_set_text(call, text);
}

static void call_deny(struct gate_call *call)
{
    bool by_ceiling = ceiling_denies(call);

    gate_call_fail(call, memory_format(CALL_VIOLATION "%s%s", by_ceiling ? "the host's ceiling " : "",
                                       buffer_text(by_ceiling ? &call->ceiling_verdict->reason
                                                              : &call->verdict.reason)));
}

/* The daemon numbers the ceiling's charges first. Returns false if there is no such charge. */
static bool call_deny_charge(struct gate_call *call, int64_t charge, int64_t retry_after)
{
    size_t ceiling_count = call->ceiling_verdict ? call->ceiling_verdict->charge_count : 0;
    bool by_ceiling = (size_t)charge < ceiling_count;
    struct counter_denial denial = {(size_t)charge - (by_ceiling ? 0 : ceiling_count), retry_after};

    if (charge < 0 || (!by_ceiling && denial.charge >= call->verdict.charge_count))
        return false;
    verdict_deny_charge(by_ceiling ? call->ceiling_verdict : &call->verdict, call->tool, &denial);
    call_deny(call);
    return true;
}

/* For a cause that is not the policy's. */
static void call_refuse(struct gate_call *call, const char *reason)
{
    if (call->calls->observe && !call_table_have_ceiling(call->calls)) {
        log_notice("%s runs unobserved: %s", call->tool, reason);
        call->state = CALL_RUNNING;
        return;
    }
    gate_call_fail(call, memory_format("forkfence: refused %s: %s", call->tool, reason));
}

static void call_refuse_unheard(struct gate_call *call)
{
    call_refuse(call, "the daemon does not answer, so its limits cannot be enforced. Try again later.");
}

static void on_verdict(void *context, int64_t number, const cJSON *answer)
{
    struct gate_call *call = call_table_find(context, number);
    int64_t charge = fields_integer(answer, "charge", -1);
    bool allow = fields_flag(answer, "allow");

    if (!call || call->state != CALL_ADMITTING) {
        struct gate_client *own = &((struct call_table *)context)->own;

        if (allow)
            send_end(own, end_new(own, number, "cancelled"), keep_notes);
        return;
    }
    if (!answer) {
        call_refuse_unheard(call);
    } else if (allow) {
        call->admitted = true;
        call->latency_us = call->asked_us ? clock_monotonic_us() - call->asked_us : 0;
        call->fast_reply = fast_reply_read_mark(answer);
        call->state = CALL_RUNNING;
    } else if (fields_get(answer, "sandbox") && charge < 0) {
        gate_call_fail(
            call, sandbox_effects_explain(call->effects, fields_integer(answer, "sandbox", 0), call->tool));
    } else if (!call_deny_charge(call, charge, fields_integer(answer, "retry_after", -1))) {
        call_refuse(call, fields_text(answer, "reason") ?: "the daemon gave no reason.");
    }
    gate_call_tell_owner(call);
}

void gate_call_record_denial(const struct gate_call *call, const char *rule)
{
    link_tell(call->calls->link, admit_describe(call, "deny", rule));
}

static void call_start_clock(struct gate_call *call)
{
    call->asked_us = link_is_watched(call->calls->link) ? clock_monotonic_us() : 0;
}

void gate_call_go(struct gate_call *call)
{
    struct link *link = call->calls->link;

    call_queue_pass(call);
    call->state = CALL_ADMITTING;
    if (call->waited) {
        link_connect(link);
        call_start_clock(call);
    }
    if (link_is_up(link)) {
        link_ask(link, admit_new(call), on_verdict, call->calls);
    } else {
        gate_call_record_denial(call, RULE_UNAVAILABLE);
        call_refuse_unheard(call);
    }
}

/* Whose rule asks for approval, or NULL. One approval serves both policies. */
static const struct verdict *call_holder(const struct gate_call *call)
{
    if (ceiling_holds(call))
        return call->ceiling_verdict;
    return call->verdict.decision == DECISION_HOLD && !call->calls->observe ? &call->verdict : NULL;
}

static void call_hold(struct gate_call *call, const struct verdict *holder, struct json arguments)
{
    CLEANUP(freep) char *marked = holder == &call->verdict ? NULL : admit_ceiling_rule(holder->rule);
    int64_t timeout = holder->approval_timeout;

    if (call->verdict.decision == DECISION_HOLD && !call->calls->observe &&
        call->verdict.approval_timeout < timeout)
        timeout = call->verdict.approval_timeout;
    approval_begin(call, marked ?: holder->rule, timeout, arguments);
}

/* For a call that no rule denies. */
static void call_approach(struct gate_call *call, struct json arguments)
{
    CLEANUP(match_args_release) struct match_args words = {0};
    const struct verdict *holder = call_holder(call);

    call->resources = policy_call_resources(call->client->policy, call->tool);
    resources_overlay(&call->resources, &call->calls->limits);
    call->effects = sandbox_effects_find(call->client, call->number, call->tool, arguments);
    call->serial = call_table_is_serial(call->calls, call);
    match_args_read(arguments, &words);
    call->words = fields_text_array((const char *const *)words.word);
    if (!holder && call_queue_is_open(call)) {
        gate_call_go(call);
    } else if (!call_queue_wait(call)) {
        gate_call_record_denial(call, "queue");
        gate_call_fail(
            call, memory_format("forkfence: refused %s: it would have to wait, and the queue is full (%d "
                                "calls or %d MiB). Try again once some calls have finished.",
                                call->tool, CALL_QUEUE_MAX_CALLS, CALL_QUEUE_MAX_BYTES >> 20));
    } else {
        call->state = CALL_QUEUED;
        buffer_add(&call->arguments, arguments.start, arguments.length);
        if (holder)
            call_hold(call, holder, arguments);
        call->waited = true;
    }
}

static void call_drop_ceiling(struct gate_call *call)
{
    if (call->ceiling_verdict)
        verdict_release(call->ceiling_verdict);
    free(TAKE(call->ceiling_verdict));
    host_policy_drop(TAKE(call->ceiling));
}

/* Returns false if the ceiling has denied the call. */
static bool call_try_ceiling(struct gate_call *call, struct json arguments)
{
    call->ceiling = host_policy_hold(call->calls->ceiling);
    if (call->ceiling) {
        call->ceiling_verdict = memory_new(1, sizeof(*call->ceiling_verdict));
        policy_decide(call->ceiling->policy, call->tool, arguments, call->ceiling_verdict);
    }
    if (!ceiling_denies(call))
        return true;

    CLEANUP(freep) char *rule = admit_ceiling_rule(call->ceiling_verdict->rule);

    gate_call_record_denial(call, rule);
    call_deny(call);
    return false;
}

bool gate_call_review(struct gate_call *call)
{
    CLEANUP(buffer_release) struct buffer arguments = call->arguments;
    struct json text = {arguments.data, arguments.length};
    const char *fault = call->calls->ceiling_fault;
    bool was_held = ceiling_holds(call);

    call->arguments = (struct buffer){0};
    call_drop_ceiling(call);
    if (!call_try_ceiling(call, text))
        return false;
    if (!fault && (was_held || !ceiling_holds(call))) {
        sandbox_effects_free(call->effects);
        call->effects = sandbox_effects_find(call->client, call->number, call->tool, text);
        return true;
    }
    gate_call_record_denial(call, "ceiling");
    if (fault)
        call_refuse(call, fault);
    else
        gate_call_fail(call,
                       memory_format(CALL_VIOLATION "denied %s: the host's ceiling changed while it waited, "
                                                    "and it now needs approval. Call it again.",
                                     call->tool));
    return false;
}

static void call_judge(struct gate_call *call, struct json arguments)
{
    struct call_table *calls = call->calls;

    if (!call_try_ceiling(call, arguments))
        return;
    policy_decide(call->client->policy, call->tool, arguments, &call->verdict);
    link_connect(calls->link);
    if (calls->ceiling_fault) {
        gate_call_record_denial(call, "ceiling");
        call_refuse(call, calls->ceiling_fault);
    } else if (call->verdict.decision == DECISION_DENY && !calls->observe) {
        gate_call_record_denial(call, call->verdict.rule);
        call_deny(call);
    } else if (link_is_up(calls->link)) {
        call_approach(call, arguments);
    } else {
        gate_call_record_denial(call, RULE_UNAVAILABLE);
        call_refuse_unheard(call);
    }
}

struct gate_call *gate_call_start(struct gate_client *client, const char *tool, struct json id,
                                  struct json arguments, size_t size, void (*changed)(void *owner),
                                  void *owner)
{
    struct call_table *calls = client->calls;
    struct gate_call *call = memory_new(1, sizeof(*call));

    call->calls = calls;
    call->client = client;
    call->number = ++calls->last_number;
    call->queue_entry.size = size;
    call->pace.exempt = calls->pacer.exempt;
    call->tool = memory_copy(tool);
    call->request_id = id.length ? memory_copy_n(id.start, id.length) : NULL;
    call->changed = changed;
    call->owner = owner;
    table_put(&calls->by_number, &call->number, sizeof(call->number), call);

    call_start_clock(call);
    tool_info_hear_call(client, tool);
    call_judge(call, arguments);
    return call;
}

void gate_call_free(struct gate_call *call)
{
    if (!call)
        return;
    approval_take_back(call);
    call_queue_leave(call);
    table_remove(&call->calls->by_number, &call->number, sizeof(call->number));
    sandbox_effects_free(call->effects);
    verdict_release(&call->verdict);
    call_drop_ceiling(call);
    buffer_release(&call->arguments);
    cJSON_Delete(call->words);
    free(call->request_id);
    free(call->tool);
    free(call->text);
    free(call);
}
