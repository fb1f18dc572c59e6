#include "gate/calls/pacing.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "gate/calls/call.h"

enum {
    POLL_INTERVAL = 1,
    WAIT_PER_CALL = 50 - 2 * POLL_INTERVAL,
    LONGEST_WATCH = 1000, /* of a turn that no call waits for; the daemon trusts none for longer */
    MAX_TOOLS = 1024,
};

static void poll_soon(struct pacing *pacer)
{
    if (!evtimer_pending(pacer->timer, NULL))
        evtimer_add(pacer->timer, CLOCK_DELAY(POLL_INTERVAL));
}

static bool server_is_idle(const struct call_table *calls)
{
    const struct pacing *pacer = &calls->pacer;
    const struct gate_call *call;

    TAILQ_FOREACH(call, &calls->queue.in_flight, queue_entry.entry) {
        if (call->state == CALL_ADMITTING)
            return false;
    }
    return pacer->delivered(pacer->context) && idle_watch_is_idle(&pacer->server);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct call_table *calls = context;
    struct pacing *pacer = &calls->pacer;

    (void)fd, (void)what;
    if (pacer->busy && server_is_idle(calls)) {
        pacer->busy = false;
        link_tell(calls->link, fields_new("idle"));
    }
    if (pacer->busy && clock_monotonic() - pacer->last_gone < LONGEST_WATCH)
        poll_soon(pacer);
    /* A call that must wait on asks for the next poll. */
    call_queue_recheck(&calls->queue);
}

void pacing_watch(struct call_table *calls, pid_t server, bool (*delivered)(void *context), void *context)
{
    struct pacing *pacer = &calls->pacer;

    idle_watch_init(&pacer->server, server);
    pacer->delivered = delivered;
    pacer->context = context;
    if (!pacer->timer)
        pacer->timer = evtimer_new(calls->queue.base, on_timer, calls);
}

void pacing_release(struct pacing *pacer)
{
    if (pacer->timer)
        event_free(TAKE(pacer->timer));
    pacer->server.count = 0;
    pacing_forget_tools(pacer);
}

void pacing_set_spawning(struct pacing *pacer, const char *tool, bool spawns)
{
    if (!spawns)
        table_remove(&pacer->spawning, tool, strlen(tool));
    else if (pacer->spawning.count < MAX_TOOLS)
        table_put(&pacer->spawning, tool, strlen(tool), pacer);
}

void pacing_forget_tools(struct pacing *pacer)
{
    table_release(&pacer->spawning, NULL);
    pacer->spawning = (struct table){0};
}

static bool is_paced(const struct gate_call *call)
{
    const struct pacing *pacer = &call->calls->pacer;

    return pacer->server.count && pacer->spawning.count && !call->pace.exempt &&
           table_get(&pacer->spawning, call->tool, strlen(call->tool));
}

/* Time that quick turns save is left for slow ones. Calls keep their order, so none outwaits a later one. */
static void set_deadline(struct gate_call *call)
{
    struct call_line *waiting = &call->calls->queue.waiting;
    struct gate_call *other;
    int64_t ahead = 1;

    TAILQ_FOREACH(other, waiting, queue_entry.entry)
        ahead += other->pace.deadline != 0;
    call->pace.deadline = clock_monotonic() + ahead * WAIT_PER_CALL;
    TAILQ_FOREACH(other, waiting, queue_entry.entry)
        other->pace.deadline = MIN(other->pace.deadline, call->pace.deadline);
}

/* Pacing must never be why a call finds the line full. */
static bool would_crowd(const struct gate_call *call)
{
    const struct queue *queue = &call->calls->queue;

    return !call->queue_entry.line &&
           (queue->waiting_count >= CALL_QUEUE_MAX_CALLS / 2 ||
            queue->waiting_bytes + call->queue_entry.size > CALL_QUEUE_MAX_BYTES / 2);
}

bool pacing_allows(struct gate_call *call)
{
    struct pacing *pacer = &call->calls->pacer;

    if (!pacer->busy || !is_paced(call) || would_crowd(call))
        return true;
    if (!call->pace.deadline)
        set_deadline(call);
    poll_soon(pacer);
    return clock_monotonic() >= call->pace.deadline;
}

void pacing_pass(struct gate_call *call)
{
    struct pacing *pacer = &call->calls->pacer;

    if (!is_paced(call))
        return;
    call->pace.turn = pacer->busy ? PACE_JOINED_TURN : PACE_OWN_TURN;
    pacer->busy = true;
    pacer->last_gone = clock_monotonic();
    pacer->in_flight++;
    if (call->calls->queue.in_flight_count > 1)
        poll_soon(pacer);
}

void pacing_leave(struct gate_call *call)
{
    struct pacing *pacer = &call->calls->pacer;

    if (call->pace.turn != PACE_NONE && !--pacer->in_flight)
        pacer->busy = false;
}
