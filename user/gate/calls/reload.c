#include "gate/calls/reload.h"

static void deny(struct gate_call *call, const char *reason)
{
    CLEANUP(freep) char *rule = stack_verdict_rule(&call->verdict);

    gate_call_record_denial(call, rule);
    gate_call_deny(call, memory_format(CALL_VIOLATION "%s", reason));
}

/* The ceiling's part of the verdict stays: gate_call_review() renews that when the call goes. */
bool call_follow_policy(struct gate_call *call)
{
    struct policy_stack stack = gate_call_stack(call);
    struct json arguments = {call->arguments.data, call->arguments.length};
    bool was_held = call->state == CALL_HELD || stack_verdict_decision(&call->verdict) == DECISION_HOLD;

    policy_stack_review_user(stack, call->tool, arguments, &call->verdict);
    call->resources = policy_call_limits(stack.user, call->tool, &call->calls->limits);
    call->entry.policy = stack.user;
    call->entry.serial = policy_stack_is_serial(stack, call->tool);

    enum decision decision = stack_verdict_decision(&call->verdict);
    CLEANUP(freep) char *reason = NULL;

    if (decision == DECISION_DENY)
        reason = stack_verdict_reason(&call->verdict);
    else if (decision == DECISION_HOLD && !was_held)
        reason = memory_format(
            "denied %s: the policy changed while it waited, and it now needs approval. Call it again.",
            call->tool);
    if (reason)
        deny(call, reason);
    return !reason;
}

static struct gate_call *next_outdated(const struct call_queue *queue)
{
    CALL_FOREACH(call, &queue->waiting) {
        if (call->entry.policy != call->client->policy)
            return call;
    }
    return NULL;
}

void calls_follow_reload(struct call_table *calls)
{
    CALL_FOREACH(call, &calls->queue.in_flight)
        call->entry.policy = call->client->policy;
    /* The owner of a denied call may free others, so each search begins anew. */
    for (struct gate_call *call; (call = next_outdated(&calls->queue));) {
        if (!call_follow_policy(call))
            gate_call_notify_owner(call);
    }
    call_queue_recheck(&calls->queue);
}
