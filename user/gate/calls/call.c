#include "gate/calls/call.h"

#include <assert.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/calls/admit.h"
#include "gate/calls/approval.h"
#include "gate/calls/call_table.h"
#include "gate/calls/reports.h"

enum {
    LONGEST_SENT_COMMAND = 8192, /* the daemon sees no more than this of the command that starts */
};

void gate_call_set_text(struct gate_call *call, char *text)
{
    free(call->text);
    call->text = text;
}

void gate_call_notify_owner(struct gate_call *call)
{
    if (call->changed)
        call->changed(call->owner);
}

void gate_call_tell_wait(struct gate_call *call, const char *text)
{
    if (call && call->waits && (call->state == CALL_AWAITING_ROOM || call->state == CALL_RUNNING))
        call->waits(call->owner, text);
}

void gate_call_deny(struct gate_call *call, char *text)
{
    log_debug("call %" PRId64 ": denied", call->number);
    approval_withdraw(call);
    room_wait_withdraw(call);
    call_queue_leave(call);
    call->state = CALL_DENIED;
    gate_call_set_text(call, text);
    if (call->command) {
        struct buffer whole = {0};

        buffer_add_text(&whole, text);
        shell_command_end_reason(call->command, &whole);
        gate_call_set_text(call, buffer_take(&whole));
    }
}

struct call_summary gate_call_summary(const struct gate_call *call, const char *rule)
{
    return (struct call_summary){call->number, call->request_id, call->tool,
                                 rule,         call->waited,     traceparent_text(&call->traceparent)};
}

void gate_call_record_denial(const struct gate_call *call, const char *rule)
{
    link_send(call->calls->link, &(struct control_message){OP_DENY, gate_client_identity(call->client),
                                                           .deny = gate_call_summary(call, rule)});
}

static void deny_by_verdict(struct gate_call *call)
{
    CLEANUP(freep) char *reason = stack_verdict_reason(&call->verdict);

    gate_call_deny(call, memory_format(CALL_VIOLATION "%s", reason));
}

static void record_and_deny_by_verdict(struct gate_call *call)
{
    CLEANUP(freep) char *rule = stack_verdict_rule(&call->verdict);

    gate_call_record_denial(call, rule);
    deny_by_verdict(call);
}

/* For a cause that is not the policy's. Under --observe with no ceiling, the call runs all the same. */
static void refuse(struct gate_call *call, const char *reason)
{
    if (call->calls->observe && !call_table_has_ceiling(call->calls)) {
        log_notice("%s runs unobserved: %s", call->tool, reason);
        call->state = CALL_RUNNING;
        return;
    }
    gate_call_deny(call, memory_format("forkfence: refused %s: %s", call->tool, reason));
}

static void refuse_without_daemon(struct gate_call *call)
{
    refuse(call, "the daemon does not answer, so its limits cannot be enforced. Try again later.");
}

/* A batch that passes goes to the server whole, so none of its calls can be kept back. */
static bool can_wait(const struct gate_call *call)
{
    return call->waits && !call->pace.exempt;
}

static void mark_admitted(struct gate_call *call, struct activity_mark mark)
{
    call->admitted = true;
    call->latency_us = call->asked_us ? clock_monotonic_us() - call->asked_us : 0;
    call->mark = mark;
    call->state = CALL_RUNNING;
    buffer_release(&call->arguments);
}

static void apply_verdict(struct gate_call *call, const struct verdict_message *verdict)
{
    int64_t charge = optional_or(verdict->charge, -1);

    if (verdict->allow) {
        log_debug("call %" PRId64 ": admitted", call->number);
        mark_admitted(call, fast_reply_read_mark(verdict));
    } else if (verdict->wait && can_wait(call)) {
        room_wait_begin(call, verdict->wait);
    } else if (verdict->sandbox.is_set && charge < 0) {
        gate_call_deny(call, call->calls->observers->explain_full_slot(call->effects, verdict, call->tool));
    } else if (stack_verdict_deny_charge(&call->verdict, call->tool, charge,
                                         optional_or(verdict->retry_after_ms, -1))) {
        deny_by_verdict(call);
    } else {
        refuse(call, verdict->reason ?: "the daemon gave no reason.");
    }
}

static void on_verdict(void *context, int64_t number, const struct control_message *answer)
{
    struct call_table *calls = context;
    struct gate_call *call = call_table_find(calls, number);

    /* The call was cancelled or refused meanwhile. If the daemon keeps it, it must be ended there. */
    if (!call || call->state != CALL_ADMITTING) {
        if (answer && (answer->verdict.allow || answer->verdict.wait))
            link_request(calls->link,
                         &(struct control_message){OP_END, .end = {number, .outcome = "cancelled"}},
                         gate_call_keep_notes, &calls->own);
        return;
    }
    if (answer)
        apply_verdict(call, &answer->verdict);
    else
        refuse_without_daemon(call);
    gate_call_notify_owner(call);
}

static void start_clock(struct gate_call *call)
{
    call->asked_us = link_is_watched(call->calls->link) ? clock_monotonic_us() : 0;
}

static void release_words(struct gate_call *call)
{
    match_args_release(&call->words);
    call->words = (struct match_args){0};
}

static void request_verdict(struct gate_call *call)
{
    static const char *const turns[] = {[PACE_OWN_TURN] = "own", [PACE_JOINED_TURN] = "joined"};
    CLEANUP(freep)
    char *command = call->command ? text_copy_fitting(call->command->script, LONGEST_SENT_COMMAND) : NULL;
    struct activity_mark mark;
    struct admit_draft draft;
    struct admit_message *admit = &draft.message.admit;

    admit_draft_init(&draft, gate_call_summary(call, NULL), &call->verdict);
    draft.message.client = gate_client_identity(call->client);
    admit->can_wait = can_wait(call);
    admit->waited_ms = room_wait_end(call);
    admit->turn = turns[call->pace.turn];
    admit->resources = call->resources;
    admit->sandboxes.count = call->calls->observers->request_slots(call->effects, draft.slots);
    admit->words = (const char *const *)call->words.word;
    admit->command = command;
    if (link_admit_under_loan(call->calls->link, &draft.message, &mark)) {
        log_debug("call %" PRId64 ": admitted under a loan", call->number);
        mark_admitted(call, mark);
    } else {
        link_request(call->calls->link, &draft.message, on_verdict, call->calls);
    }
    admit_draft_release(&draft);
    release_words(call);
}

void gate_call_admit(struct gate_call *call)
{
    struct link *link = call->calls->link;

    call_queue_start(call);
    call->state = CALL_ADMITTING;
    if (call->waited) {
        link_connect(link);
        start_clock(call);
    }
    if (link_is_up(link)) {
        request_verdict(call);
    } else {
        gate_call_record_denial(call, RULE_UNAVAILABLE);
        refuse_without_daemon(call);
    }
}

static void find_effects(struct gate_call *call, struct json arguments)
{
    const struct call_observers *observers = call->calls->observers;

    observers->free_effects(call->effects);
    call->effects = call->is_from_hook
                        ? NULL
                        : observers->find_effects(call->client, call->number, call->tool, arguments);
}

static bool deny_by_effects(struct gate_call *call)
{
    CLEANUP(freep) char *rule = NULL;
    char *text = call->calls->observers->refuse_effects(call->effects, call->tool, &rule);

    if (!text)
        return false;
    gate_call_record_denial(call, rule);
    gate_call_deny(call, text);
    return true;
}

/* For a call that no rule denies. */
static void admit_or_queue(struct gate_call *call, struct json arguments)
{
    bool is_held = stack_verdict_decision(&call->verdict) == DECISION_HOLD;

    call->resources = policy_call_limits(call->client->policy, call->tool, &call->calls->limits);
    find_effects(call, arguments);
    if (deny_by_effects(call))
        return;
    call->entry.serial = policy_stack_is_serial(gate_client_stack(call->client), call->tool);
    if (!call->command)
        match_args_read(arguments, &call->words);
    if (!is_held && call_queue_lets_pass(call)) {
        call->borrowed_arguments = arguments;
        gate_call_admit(call);
    } else if (call_queue_is_full_for(call)) {
        call_queue_refuse_as_full(call);
    } else {
        call_queue_wait(call);
        log_debug("call %" PRId64 ": waits %s", call->number, is_held ? "for approval" : "in the queue");
        call->state = CALL_QUEUED;
        buffer_add(&call->arguments, arguments.start, arguments.length);
        call->queued_at = clock_monotonic();
        if (is_held)
            approval_begin(call, arguments);
        else
            report_queued(call);
        call->waited = true;
    }
}

bool gate_call_review(struct gate_call *call)
{
    struct json arguments = {call->arguments.data, call->arguments.length};
    const char *fault = call->calls->ceiling_fault;
    enum decision before = stack_verdict_ceiling_decision(&call->verdict);

    assert(call->state == CALL_QUEUED);
    policy_stack_review(gate_call_stack(call), call->tool, arguments, &call->verdict);
    host_policy_drop(call->ceiling);
    call->ceiling = host_policy_hold(call->calls->ceiling);

    enum decision now = stack_verdict_ceiling_decision(&call->verdict);

    if (now == DECISION_DENY) {
        record_and_deny_by_verdict(call);
        return false;
    }
    if (!fault && (before == DECISION_HOLD || now != DECISION_HOLD)) {
        find_effects(call, arguments);
        return !deny_by_effects(call);
    }
    gate_call_record_denial(call, "ceiling");
    if (fault)
        refuse(call, fault);
    else
        gate_call_deny(call,
                       memory_format(CALL_VIOLATION "denied %s: the host's ceiling changed while it waited, "
                                                    "and it now needs approval. Call it again.",
                                     call->tool));
    return false;
}

static void judge(struct gate_call *call, struct json arguments)
{
    struct call_table *calls = call->calls;

    call->ceiling = host_policy_hold(calls->ceiling);
    policy_stack_decide(gate_call_stack(call), call->tool, arguments, &call->verdict);
    if (stack_verdict_ceiling_decision(&call->verdict) != DECISION_DENY)
        link_connect(calls->link);
    if (calls->ceiling_fault) {
        gate_call_record_denial(call, "ceiling");
        refuse(call, calls->ceiling_fault);
    } else if (stack_verdict_decision(&call->verdict) == DECISION_DENY) {
        record_and_deny_by_verdict(call);
    } else if (link_is_up(calls->link)) {
        admit_or_queue(call, arguments);
    } else {
        gate_call_record_denial(call, RULE_UNAVAILABLE);
        refuse_without_daemon(call);
    }
}

struct gate_call *gate_call_start(struct gate_client *client, const struct gate_call_options *options)
{
    struct call_table *calls = client->calls;
    struct gate_call *call = memory_new(1, sizeof(*call));

    call->calls = calls;
    call->client = client;
    call->number = ++calls->last_number;
    call->tool = memory_copy(options->tool);
    call->request_id = options->id.length ? memory_copy_n(options->id.start, options->id.length) : NULL;
    call->traceparent = options->traceparent;
    call->entry = (struct queue_entry){.tool = call->tool, .policy = client->policy, .size = options->size};
    call->pace.exempt = options->in_batch;
    call->is_from_hook = options->is_from_hook;
    call->command = options->command;
    call->changed = options->changed;
    call->waits = options->waits;
    call->owner = options->owner;
    table_put(&calls->by_number, &call->number, sizeof(call->number), call);

    log_debug("call %" PRId64 ": judging a call of %s", call->number, call->tool);
    start_clock(call);
    calls->observers->tool_called(client, call->tool);
    judge(call, options->arguments);
    return call;
}

void gate_call_free(struct gate_call *call)
{
    if (!call)
        return;
    approval_withdraw(call);
    room_wait_withdraw(call);
    call_queue_leave(call);
    if (call->queued_at && !call->admitted && call->state != CALL_DENIED)
        report_cancelled(call);
    table_remove(&call->calls->by_number, &call->number, sizeof(call->number));
    call->calls->observers->free_effects(call->effects);
    stack_verdict_release(&call->verdict);
    host_policy_drop(call->ceiling);
    buffer_release(&call->arguments);
    match_args_release(&call->words);
    free(call->request_id);
    free(call->tool);
    free(call->text);
    free(call);
}
