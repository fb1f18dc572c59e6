#include "gate/calls/pacing.h"

#include <string.h>
#include <sys/param.h>

#include "base/callback.h"
#include "base/clock.h"
#include "gate/calls/call_table.h"
#include "gate/calls/pacing_rule.h"

enum {
    MAX_TOOLS = 1024,
};

static void poll_soon(struct pacer *pacer)
{
    if (!evtimer_pending(pacer->timer, NULL))
        evtimer_add(pacer->timer, CLOCK_DELAY(PACING_POLL_MS));
}

static bool server_is_idle(const struct call_table *calls)
{
    const struct pacer *pacer = &calls->pacer;

    CALL_FOREACH(call, &calls->queue.in_flight) {
        if (call->state == CALL_ADMITTING)
            return false;
    }
    return pacer->delivered(pacer->context) && idle_watch_is_idle(&pacer->server);
}

static void poll_server(struct call_table *calls)
{
    struct pacer *pacer = &calls->pacer;

    if (pacer->busy && server_is_idle(calls)) {
        pacer->busy = false;
        link_send(calls->link, &(struct control_message){.op = OP_IDLE});
    }
    if (pacer->busy && pacing_watches_turn(pacer->last_start, clock_monotonic()))
        poll_soon(pacer);
    /* If a call has to go on waiting, pacing_allows() sets the timer again. */
    call_queue_recheck(&calls->queue);
}

DEFINE_CALLBACK(on_timer, poll_server)

void pacing_watch(struct call_table *calls, pid_t server, bool (*delivered)(void *context), void *context)
{
    struct pacer *pacer = &calls->pacer;

    idle_watch_init(&pacer->server, server);
    pacer->delivered = delivered;
    pacer->context = context;
    if (!pacer->timer)
        pacer->timer = timer_new(calls->queue.base, on_timer, calls);
}

void pacing_release(struct pacer *pacer)
{
    event_release(TAKE(pacer->timer));
    pacer->server.count = 0;
    pacing_forget_tools(pacer);
}

void pacing_set_spawning(struct pacer *pacer, const char *tool, bool spawns)
{
    if (!spawns)
        table_remove(&pacer->spawning, tool, strlen(tool));
    else if (pacer->spawning.count < MAX_TOOLS)
        table_put(&pacer->spawning, tool, strlen(tool), pacer);
}

void pacing_forget_tools(struct pacer *pacer)
{
    table_release(&pacer->spawning, NULL);
}

static bool is_paced(const struct gate_call *call)
{
    const struct pacer *pacer = &call->calls->pacer;

    return pacer->server.count && pacer->spawning.count && !call->pace.exempt &&
           table_get(&pacer->spawning, call->tool, strlen(call->tool));
}

/* Calls keep their order, so no earlier call may have a later deadline than this one. */
static void set_deadline(struct gate_call *call, int64_t now)
{
    const struct queue_list *waiting = &call->calls->queue.waiting;
    size_t ahead = 0;

    CALL_FOREACH(other, waiting)
        ahead += other->pace.deadline != 0;
    call->pace.deadline = pacing_deadline(ahead, now);
    CALL_FOREACH(other, waiting)
        other->pace.deadline = MIN(other->pace.deadline, call->pace.deadline);
}

bool pacing_allows(struct gate_call *call)
{
    struct pacer *pacer = &call->calls->pacer;
    const struct queue_list *waiting = &call->calls->queue.waiting;

    /* The usual case needs neither a snapshot nor the time. */
    if (!pacer->busy)
        return true;

    struct pacing_snapshot snapshot = {
        .server_is_busy = pacer->busy,
        .is_paced = is_paced(call),
        .is_waiting = call->entry.list,
        .deadline = call->pace.deadline,
        .size = call->entry.size,
        .waiting_count = waiting->count,
        .waiting_bytes = waiting->bytes,
    };
    int64_t now = clock_monotonic();
    enum pacing_decision decision = pacing_decide(&snapshot, now);

    if (decision == PACING_BEGIN_WAIT)
        set_deadline(call, now);
    if (decision != PACING_GO)
        poll_soon(pacer);
    return decision == PACING_GO || decision == PACING_JOIN;
}

void pacing_start(struct gate_call *call)
{
    struct pacer *pacer = &call->calls->pacer;

    if (!is_paced(call))
        return;
    call->pace.turn = pacer->busy ? PACE_JOINED_TURN : PACE_OWN_TURN;
    pacer->busy = true;
    pacer->last_start = clock_monotonic();
    pacer->in_flight++;
    if (call->calls->queue.in_flight.count > 1)
        poll_soon(pacer);
}

void pacing_leave(struct gate_call *call)
{
    struct pacer *pacer = &call->calls->pacer;

    if (call->pace.turn != PACE_NONE && !--pacer->in_flight)
        pacer->busy = false;
    call->pace = (struct call_pacing){.exempt = call->pace.exempt};
}
