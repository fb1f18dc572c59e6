#include "gate/calls/queue.h"

#include "base/callback.h"
#include "base/clock.h"
#include "gate/calls/call_table.h"

/* Where clients share a server, the ceiling and the server's own limits count the calls of them all, so a
 * client gains nothing by opening another MCP session. A client's policy counts only the calls under that
 * policy, or other grants could use up its places. */
static struct queue_limits limits_of(const struct gate_call *call)
{
    const struct call_table *calls = call->calls;
    struct policy_stack stack = gate_client_stack(call->client);
    struct policy_stack without_ceiling = {.user = stack.user, .observe = stack.observe};
    struct resources server = policy_session_limits(calls->own.policy, &calls->session_limits);
    struct resources client = policy_session_limits(stack.user, &calls->session_limits);

    return (struct queue_limits){
        .everyone = policy_stack_concurrency(stack, call->tool, &server, &calls->limits),
        .same_policy = policy_stack_concurrency(without_ceiling, call->tool, &client, &call->resources),
    };
}

/* This is the only condition for going. Whatever can make it true must call call_queue_recheck(). */
static bool may_go(struct gate_call *call)
{
    const struct call_queue *queue = &call->calls->queue;
    struct queue_limits limits = limits_of(call);

    /* An agent may wait for all its hooks before it starts any call, and may never start one that it
     * announced. */
    return call->is_from_hook ||
           (queue_rule_allows(&queue->waiting, &queue->in_flight, &call->entry, &limits) &&
            pacing_allows(call));
}

static struct gate_call *next_to_go(const struct call_queue *queue)
{
    CALL_FOREACH(call, &queue->waiting) {
        if (call->state == CALL_QUEUED && may_go(call))
            return call;
    }
    return NULL;
}

static void start_waiting_calls(struct call_queue *queue)
{
    for (struct gate_call *call; (call = next_to_go(queue));) {
        if (gate_call_review(call))
            gate_call_admit(call);
        gate_call_notify_owner(call);
    }
}

DEFINE_CALLBACK(on_recheck, start_waiting_calls)

void call_queue_init(struct call_queue *queue, struct event_base *base)
{
    queue->base = base;
    queue->recheck = timer_new(base, on_recheck, queue);
    queue_list_init(&queue->waiting);
    queue_list_init(&queue->in_flight);
}

void call_queue_release(struct call_queue *queue)
{
    event_release(TAKE(queue->recheck));
}

void call_queue_recheck(struct call_queue *queue)
{
    if (queue->waiting.count)
        event_active(queue->recheck, EV_TIMEOUT, 0);
}

/* A place that has just become free belongs to a call that waited for it. */
bool call_queue_lets_pass(struct gate_call *call)
{
    return may_go(call) && !next_to_go(&call->calls->queue);
}

bool call_queue_is_full_for(const struct gate_call *call)
{
    const struct queue_list *waiting = &call->calls->queue.waiting;

    return waiting->count >= CALL_QUEUE_MAX_CALLS || waiting->bytes + call->entry.size > CALL_QUEUE_MAX_BYTES;
}

void call_queue_wait(struct gate_call *call)
{
    queue_list_add(&call->calls->queue.waiting, &call->entry);
}

static struct queue_entry *first_after(const struct queue_list *waiting, int64_t number)
{
    CALL_FOREACH(call, waiting) {
        if (call->number > number)
            return &call->entry;
    }
    return NULL;
}

void call_queue_put_back(struct gate_call *call)
{
    struct queue_list *waiting = &call->calls->queue.waiting;

    queue_list_remove(&call->entry);
    pacing_leave(call);
    call->entry.keeps_turn = true;
    queue_list_insert(waiting, &call->entry, first_after(waiting, call->number));
    call_queue_recheck(&call->calls->queue);
}

void call_queue_start(struct gate_call *call)
{
    call_queue_leave(call);
    queue_list_add(&call->calls->queue.in_flight, &call->entry);
    pacing_start(call);
}

void call_queue_leave(struct gate_call *call)
{
    struct call_queue *queue = &call->calls->queue;
    const struct queue_list *list = call->entry.list;

    if (!list)
        return;
    queue_list_remove(&call->entry);
    if (list == &queue->in_flight)
        pacing_leave(call);
    call_queue_note_activity(queue);
    call_queue_recheck(queue);
}

void call_queue_note_activity(struct call_queue *queue)
{
    queue->last_activity = clock_monotonic();
}

void call_queue_refuse_as_full(struct gate_call *call)
{
    gate_call_record_denial(call, "queue");
    gate_call_deny(call,
                   memory_format("forkfence: refused %s: it would have to wait, and the queue is full (%d "
                                 "calls or %d MiB). Try again once some calls have finished.",
                                 call->tool, CALL_QUEUE_MAX_CALLS, CALL_QUEUE_MAX_BYTES >> 20));
}

void call_queue_refuse_at_end(struct gate_call *call)
{
    if (call->state != CALL_HELD)
        gate_call_record_denial(call, "session_end");
    gate_call_deny(call,
                   memory_format("forkfence: refused %s: the session ended while the call waited. It did "
                                 "not run.",
                                 call->tool));
}

void call_queue_refuse_waiting(struct call_queue *queue, const struct gate_client *client, bool all)
{
    CALL_FOREACH(call, &queue->waiting) {
        if ((!all && call->state != CALL_HELD) || (client && call->client != client))
            continue;
        call_queue_refuse_at_end(call);
        gate_call_notify_owner(call);
    }
}
