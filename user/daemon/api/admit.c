#include "daemon/api/admit.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/api/fast_reply.h"
#include "daemon/conn/call_check.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/new_job_target.h"
#include "policy/rule_names.h"

static struct state_call state_call_of(const struct store_task *task, int64_t number)
{
    return (struct state_call){
        .uid = task->client.uid,
        .session = task->counted_as,
        .name = task->client.name,
        .grant = task->client.grant,
        .number = number,
        .observe = task->observe,
    };
}

static void settle_charges(struct store_task *task)
{
    const struct end_message *end = &task->message->end;
    struct state_call call = state_call_of(task, end->number);

    state_settle(task->services->state, &call, text_equal(end->outcome ?: "", "rpc_error"), clock_wall());
}

void admit_settle(const struct client *client, const struct control_message *message)
{
    struct store_task task = store_task_of(client, message, settle_charges, NULL);

    store_queue_submit(&task);
}

static void forget_counters(struct store_task *task)
{
    state_forget_session(task->services->state, task->counted_as);
}

void admit_forget(struct client *client)
{
    struct store_task task = store_task_of(client, NULL, forget_counters, NULL);

    store_queue_submit(&task);
    /* The session's own client is the last to go. */
    if (!client->number)
        store_queue_forget(services_of(client->session->daemon)->store_queue, client->session);
}

static void deny(struct admission *admission, const char *rule, bool binding)
{
    free(admission->rule);
    admission->rule = memory_copy(rule);
    admission->binding = binding;
}

static bool is_refused(const struct store_task *task)
{
    return task->admission.rule && (task->admission.binding || !task->observe);
}

static bool has_ceiling_charge(const struct admit_message *admit)
{
    for (size_t i = 0; i < admit->charges.count; i++) {
        if (admit->charges.items[i].charge.ceiling)
            return true;
    }
    return false;
}

/* A call that is denied already, and runs only because of --observe, uses up none of the user's counters. It
 * is still charged to the ceiling's, and only those can change its denial. */
static void take_charges(struct store_task *task)
{
    const struct admit_message *admit = &task->message->admit;
    struct admission *admission = &task->admission;
    struct state_call call = state_call_of(task, admit->call.number);
    struct charge charges[STATE_MAX_CHARGES];
    struct counter_denial full;

    for (size_t i = 0; i < admit->charges.count; i++) {
        charges[i] = admit->charges.items[i].charge;
        if (admission->rule && !charges[i].ceiling)
            charges[i].amount = 0;
    }
    call.again = admit->again;
    call.charges = charges;
    call.charge_count = admit->charges.count;

    int r = state_admit(task->services->state, &call, clock_wall(), &full, &task->error);

    if (r == 0)
        return;

    bool binding = r == -EDQUOT ? charges[full.charge].ceiling : has_ceiling_charge(admit);

    if (r == -EDQUOT) {
        admission->verdict.charge = optional_of((int64_t)full.charge);
        admission->verdict.retry_after_ms = optional_of(full.retry_after);
    } else if (!admission->reason) {
        admission->reason = memory_format("it could not be counted: %s", task->error.text);
    }
    if (binding || !admission->rule)
        deny(admission, r == -EDQUOT ? admit->charges.items[full.charge].rule : "state", binding);
}

static void count_call(struct store_task *task)
{
    const struct admit_message *admit = &task->message->admit;
    const struct admission *admission = &task->admission;
    const struct daemon *daemon = &task->services->daemon;

    if (admit->call.rule)
        deny(&task->admission, admit->call.rule, false);
    if (admit->sandboxes.count)
        TELL_FEATURES(daemon, reserve_slots, task);
    if (admit->charges.count &&
        (!admission->rule || (task->observe && !admission->binding && has_ceiling_charge(admit))))
        take_charges(task);
    if (admit->sandboxes.count && is_refused(task))
        TELL_FEATURES(daemon, release_slots, task);
}

/* Gives the call its budget. If it cannot have one, this denies it and returns NULL. */
static struct call *fence_call(struct store_task *task)
{
    const struct admit_message *admit = &task->message->admit;
    struct call_request request = {
        .number = admit->call.number,
        .client = task->message->client.number,
        .tool = admit->call.tool,
        .resources = admit->resources,
        .words = admit->words,
        .command = admit->command,
        .read_at = admit->at_us,
    };
    char *refusal = ASK_FEATURES(task->session->daemon, refuses_calls, task->session);
    struct call *call = NULL;

    if (!refusal && call_admit(task->session, &request, &call, &task->error) == 0)
        return call;
    deny(&task->admission, refusal ? RULE_UNAVAILABLE : "capacity", task->admission.binding);
    if (task->admission.reason)
        free(refusal);
    else
        task->admission.reason = refusal ?: memory_copy(task->error.text);
    return NULL;
}

static void send_verdict(struct store_task *task, bool allow)
{
    struct verdict_message *verdict = &task->admission.verdict;

    verdict->number = task->message->admit.call.number;
    verdict->allow = allow;
    verdict->reason = task->admission.reason;
    SEND(task->connection, OP_VERDICT, .verdict = *verdict);
}

/* `call` is NULL if it was denied. */
static void announce(struct store_task *task, const struct client *client, struct call *call)
{
    const struct admit_message *admit = &task->message->admit;
    struct session *session = task->session;
    struct call_decision decision = call_decision_of(&admit->call, task->admission.rule);

    /* The probe must know where the call's jobs go before the gate lets the server have it. */
    if (call) {
        turn_admit(call, admit->turn);
        new_job_target_publish(session);
        /* The reply of a call that was held must carry the note that says so. */
        if (!admit->waited_ms)
            fast_reply_mark(client, &task->admission.verdict);
        if (task->admission.verdict.activity.is_set && !task->admission.rule)
            TELL_FEATURES(session->daemon, quiet_call_allowed, call, task->message,
                          task->admission.verdict.activity.value);
    }
    /* First, so that the gate goes on while the record is made. */
    send_verdict(task, call);
    if (session->observe && admit->hold && !decision.rule) {
        decision.rule = admit->hold;
        decision.is_held = true;
    }
    client_announce_decision(client, &decision);
    /* The server has such a call already, so all that can be denied is its processes. */
    if (call && session->ops->calls_arrive_late && is_refused(task))
        call_halt(call,
                  memory_format("forkfence: stopped %s: %s denies it.", call->facts.tool, decision.rule));
}

static void announce_counted(struct store_task *task)
{
    if (!task->session)
        return;

    const struct client *client = client_find(task->session, task->message->client.number);

    if (client)
        announce(task, client, is_refused(task) ? NULL : fence_call(task));
    else
        send_verdict(task, false);
}

int admit_decide(struct client *client, const struct control_message *message, struct error *error)
{
    struct session *session = client->session;
    bool has_queue = services_of(session->daemon)->store_queue;
    struct control_message uncounted;

    if (message->admit.charges.count > STATE_MAX_CHARGES)
        return error_set(error, -E2BIG, "a call has more than %d counters", STATE_MAX_CHARGES);
    if (message->admit.can_wait && ASK_FEATURES(session->daemon, holds_call, client, &message->admit))
        return 0;
    /* A call that the server has read already cannot wait for a shared store. */
    if (has_queue && session->ops->calls_arrive_late && !message->admit.sandboxes.count) {
        uncounted = *message;
        uncounted.admit.charges.count = 0;
        message = &uncounted;
    }

    const struct admit_message *admit = &message->admit;
    struct store_task task = store_task_of(client, message, count_call, announce_counted);

    if (admit->sandboxes.count)
        TELL_FEATURES(session->daemon, prepare_slots, &task, client);

    /* The budget comes first, so that a call which cannot be fenced uses up no counter. */
    struct call *call = fence_call(&task);

    if (call && has_queue && (admit->charges.count || admit->sandboxes.count)) {
        /* While it waits, it must not be taken for the cause of a process. */
        call_withdraw(call);
        store_queue_submit(&task);
        return 0;
    }
    if (call)
        count_call(&task);
    if (call && is_refused(&task) && !session->ops->calls_arrive_late)
        call_withdraw(TAKE(call));
    announce(&task, client, call);
    store_task_release(&task);
    return 0;
}
