#include "gate/calls/queue.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/calls/call.h"

static uint64_t most_calls(struct resources resources)
{
    return resources_has(&resources, RESOURCE_CONCURRENT_CALLS) ? resources.value[RESOURCE_CONCURRENT_CALLS]
                                                                : RESOURCE_UNLIMITED;
}

/* Counts the calls in flight of the clients that have `policy`, or with NULL those of every client. */
static bool has_room(const struct gate_call *call, const struct policy *policy, struct resources session,
                     struct resources tool)
{
    const struct queue *queue = &call->calls->queue;
    const struct gate_call *other;
    uint64_t all = 0;
    uint64_t alike = 0;

    if (queue->in_flight_count < most_calls(session) && queue->in_flight_count < most_calls(tool))
        return true;
    TAILQ_FOREACH(other, &queue->in_flight, queue_entry.entry) {
        if (policy && other->client->policy != policy)
            continue;
        all++;
        alike += text_equal(other->tool, call->tool);
    }
    return all < most_calls(session) && alike < most_calls(tool);
}

static struct resources session_resources(const struct call_table *calls, const struct policy *policy)
{
    struct resources resources = policy_session_resources(policy);

    resources_overlay(&resources, &calls->queue.session_limits);
    return resources;
}

/* Where clients share a server, its own limits bind them all together, so opening another MCP session gains a
 * client nothing. A client's policy counts only the calls under it, or other grants could fill its places. */
static bool respects_policy(const struct gate_call *call)
{
    const struct call_table *calls = call->calls;
    const struct policy *policy = call->client->policy;

    return has_room(call, NULL, session_resources(calls, calls->own.policy), calls->limits) &&
           has_room(call, policy, session_resources(calls, policy), call->resources);
}

/* A serial call in flight is the only one. One that is queued holds up those behind it, or it might starve.
 */
static bool respects_serial(const struct gate_call *call)
{
    const struct queue *queue = &call->calls->queue;
    const struct gate_call *other = TAILQ_FIRST(&queue->in_flight);

    if (other && (call->serial || other->serial))
        return false;
    for (other = TAILQ_FIRST(&queue->waiting); other && other != call;
         other = TAILQ_NEXT(other, queue_entry.entry)) {
        if (other->serial && other->state == CALL_QUEUED)
            return false;
    }
    return true;
}

/* The one condition for going. Whatever can make it true must call call_queue_recheck(). */
static bool may_go(struct gate_call *call)
{
    const struct call_table *calls = call->calls;
    const struct policy *ceiling = calls->ceiling ? calls->ceiling->policy : NULL;

    if (ceiling &&
        !has_room(call, NULL, policy_session_resources(ceiling), policy_call_resources(ceiling, call->tool)))
        return false;
    if (!calls->observe && !respects_policy(call))
        return false;
    return respects_serial(call) && pacing_allows(call);
}

static struct gate_call *next_to_go(const struct queue *queue)
{
    struct gate_call *call;

    TAILQ_FOREACH(call, &queue->waiting, queue_entry.entry) {
        if (call->state == CALL_QUEUED && may_go(call))
            break;
    }
    return call;
}

static void on_recheck(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    for (struct gate_call *call; (call = next_to_go(context));) {
        if (gate_call_review(call))
            gate_call_go(call);
        gate_call_tell_owner(call);
    }
}

void call_queue_init(struct queue *queue, struct event_base *base)
{
    queue->base = base;
    queue->recheck = evtimer_new(base, on_recheck, queue);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->in_flight);
}

void call_queue_release(struct queue *queue)
{
    if (queue->recheck)
        event_free(TAKE(queue->recheck));
}

void call_queue_recheck(struct queue *queue)
{
    if (queue->waiting_count)
        event_active(queue->recheck, EV_TIMEOUT, 0);
}

/* A place that has just become free belongs to a call that waited for it. */
bool call_queue_is_open(struct gate_call *call)
{
    return may_go(call) && !next_to_go(&call->calls->queue);
}

bool call_queue_wait(struct gate_call *call)
{
    struct queue *queue = &call->calls->queue;

    if (queue->waiting_count >= CALL_QUEUE_MAX_CALLS ||
        queue->waiting_bytes + call->queue_entry.size > CALL_QUEUE_MAX_BYTES)
        return false;
    call->queue_entry.line = &queue->waiting;
    TAILQ_INSERT_TAIL(&queue->waiting, call, queue_entry.entry);
    queue->waiting_count++;
    queue->waiting_bytes += call->queue_entry.size;
    return true;
}

void call_queue_pass(struct gate_call *call)
{
    struct queue *queue = &call->calls->queue;

    call_queue_leave(call);
    call->queue_entry.line = &queue->in_flight;
    TAILQ_INSERT_TAIL(&queue->in_flight, call, queue_entry.entry);
    queue->in_flight_count++;
    pacing_pass(call);
}

void call_queue_leave(struct gate_call *call)
{
    struct queue *queue = &call->calls->queue;
    struct call_line *line = TAKE(call->queue_entry.line);

    if (!line)
        return;
    TAILQ_REMOVE(line, call, queue_entry.entry);
    if (line == &queue->waiting) {
        queue->waiting_count--;
        queue->waiting_bytes -= call->queue_entry.size;
    } else {
        queue->in_flight_count--;
        pacing_leave(call);
    }
    call_queue_note_activity(queue);
    call_queue_recheck(queue);
}

void call_queue_note_activity(struct queue *queue)
{
    queue->last_activity = clock_monotonic();
}

void call_queue_refuse_waiting(struct queue *queue, const struct gate_client *client, bool all)
{
    TAILQ_FOREACH_SAFE(call, &queue->waiting, queue_entry.entry) {
        if ((!all && call->state != CALL_HELD) || (client && call->client != client))
            continue;
        if (call->state == CALL_QUEUED)
            gate_call_record_denial(call, "session_end");
        gate_call_fail(call,
                       memory_format("forkfence: refused %s: the session ended while the call waited. It did "
                                     "not run.",
                                     call->tool));
        gate_call_tell_owner(call);
    }
}
