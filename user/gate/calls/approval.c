#include "gate/calls/approval.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/calls/admit.h"
#include "policy/units.h"
#include "protocol/approval.h"

struct pending_approval {
    cJSON *message;
    int64_t timeout;
    int64_t since;
    struct event *timer;
    bool listed; /* a daemon has answered `held` */
};

/* A request, because only those reach a daemon that is slow. */
static void send_withdrawal(struct call_table *calls, int64_t number, const char *outcome)
{
    cJSON *message = fields_new("withdraw");

    fields_add_integer(message, "n", number);
    fields_add_text(message, "outcome", outcome);
    link_ask(calls->link, message, answer_ignore, NULL);
}

/* `outcome` is NULL if the daemon has dropped the call by itself. */
static void hold_end(struct gate_call *call, const char *outcome)
{
    struct pending_approval *hold = TAKE(call->hold);

    if (!hold)
        return;
    if (outcome)
        send_withdrawal(call->calls, call->number, outcome);
    cJSON_Delete(hold->message);
    event_free(hold->timer);
    free(hold);
}

void approval_take_back(struct gate_call *call)
{
    hold_end(call, "cancelled");
}

static struct gate_call *find_held(const struct call_table *calls, int64_t number)
{
    struct gate_call *call = call_table_find(calls, number);

    return call && call->hold ? call : NULL;
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    CLEANUP(buffer_release) struct buffer timeout = {0};
    struct gate_call *call = context;

    (void)fd, (void)what;
    units_format_duration((uint64_t)call->hold->timeout, &timeout);
    hold_end(call, "timeout");
    gate_call_fail(call, memory_format(CALL_VIOLATION
                                       "denied %s: it needs a person's approval, and timed out after "
                                       "%s without it. Ask before you try again.",
                                       call->tool, buffer_text(&timeout)));
    gate_call_tell_owner(call);
}

static void on_held(void *context, int64_t number, const cJSON *answer)
{
    struct gate_call *call = find_held(context, number);
    const char *refusal = answer ? fields_text(answer, "reason")
                                 : "the daemon does not answer, so nobody can approve it. Try again later.";

    if (!call || (!answer && call->hold->listed))
        return;
    if (refusal) {
        hold_end(call, answer ? NULL : "cancelled");
        gate_call_fail(call, memory_format("forkfence: refused %s: %s", call->tool, refusal));
        gate_call_tell_owner(call);
    } else if (!call->hold->listed) {
        call->hold->listed = true;
        fields_add_flag(call->hold->message, "waited", true);
        notifier_announce(call->calls->notifier, fields_get(answer, "approval"));
    }
}

static void hold_send(struct gate_call *call)
{
    cJSON *message = cJSON_Duplicate(call->hold->message, true);

    fields_add_integer(message, "timeout_ms", call->hold->timeout);
    fields_add_integer(message, "waited_ms", clock_monotonic() - call->hold->since);
    link_ask(call->calls->link, message, on_held, call->calls);
}

void approval_begin(struct gate_call *call, const char *rule, int64_t timeout, struct json arguments)
{
    bool truncated = arguments.length > APPROVAL_MAX_ARGUMENTS;
    CLEANUP(freep)
    char *text = arguments.length
                     ? memory_copy_n(arguments.start, truncated ? APPROVAL_MAX_ARGUMENTS : arguments.length)
                     : NULL;
    struct pending_approval *hold = memory_new(1, sizeof(*hold));

    *hold = (struct pending_approval){
        .message = admit_describe(call, "hold", rule),
        .timeout = timeout,
        .since = clock_monotonic(),
        .timer = evtimer_new(call->calls->queue.base, on_timeout, call),
    };
    fields_add_text(hold->message, "arguments", text ?: "{}");
    fields_add_flag(hold->message, "truncated", truncated);
    evtimer_add(hold->timer, CLOCK_DELAY(timeout));
    call->hold = hold;
    call->state = CALL_HELD;
    hold_send(call);
}

void approval_review(struct gate_call *call)
{
    struct pending_approval *hold = call->hold;

    if (!hold || !call->calls->ceiling)
        return;

    CLEANUP(verdict_release) struct verdict verdict;

    policy_decide(call->calls->ceiling->policy, call->tool,
                  (struct json){call->arguments.data, call->arguments.length}, &verdict);
    if (verdict.decision != DECISION_HOLD || verdict.approval_timeout >= hold->timeout)
        return;
    hold->timeout = verdict.approval_timeout;

    int64_t left = MAX(hold->since + hold->timeout - clock_monotonic(), 0);

    evtimer_add(hold->timer, CLOCK_DELAY(left));
    if (hold->listed)
        hold_send(call);
}

void approvals_apply_decision(struct call_table *calls, const cJSON *decision)
{
    struct gate_call *call = find_held(calls, fields_integer(decision, "n", 0));
    const char *reason = fields_text(decision, "reason");

    if (!call)
        return;
    hold_end(call, NULL);
    if (fields_flag(decision, "allow")) {
        call->state = CALL_QUEUED;
        call_queue_recheck(&calls->queue);
        return;
    }
    gate_call_fail(call,
                   memory_format(CALL_VIOLATION "denied %s: an operator denied this call. Ask before you try "
                                                "again.%s%s",
                                 call->tool, reason ? " The reason: " : "", reason ?: ""));
    gate_call_tell_owner(call);
}

/* The link itself repeats a `hold` that was never answered. */
void approvals_repeat(struct call_table *calls)
{
    struct gate_call *call;

    TAILQ_FOREACH(call, &calls->queue.waiting, queue_entry.entry) {
        if (call->hold && call->hold->listed)
            hold_send(call);
    }
}
