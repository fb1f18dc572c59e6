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

static void poll_soon(struct pacer *pacer)
{
    if (!evtimer_pending(pacer->timer, NULL))
        evtimer_add(pacer->timer, CLOCK_DELAY(POLL_INTERVAL));
}

static bool server_is_idle(const struct calls *calls)
{
    const struct pacer *pacer = &calls->pacer;
    const struct call *call;

    TAILQ_FOREACH(call, &calls->turnstile.in_flight, ticket.entry) {
        if (call->state == CALL_ADMITTING)
            return false;
    }
    return pacer->delivered(pacer->context) && idle_watch_is_idle(&pacer->server);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct calls *calls = context;
    struct pacer *pacer = &calls->pacer;

    (void)fd, (void)what;
    if (pacer->busy && server_is_idle(calls)) {
        pacer->busy = false;
        link_tell(calls->link, fields_new("idle"));
    }
    if (pacer->busy && clock_monotonic() - pacer->last_gone < LONGEST_WATCH)
        poll_soon(pacer);
    /* A call that must wait on asks for the next poll. */
    turnstile_stir(&calls->turnstile);
}

void pacer_watch(struct calls *calls, pid_t server, bool (*delivered)(void *context), void *context)
{
    struct pacer *pacer = &calls->pacer;

    idle_watch_init(&pacer->server, server);
    pacer->delivered = delivered;
    pacer->context = context;
    if (!pacer->timer)
        pacer->timer = evtimer_new(calls->turnstile.base, on_timer, calls);
}

void pacer_release(struct pacer *pacer)
{
    if (pacer->timer)
        event_free(TAKE(pacer->timer));
    pacer->server.count = 0;
    pacer_forget_tools(pacer);
}

void pacer_set_spawning(struct pacer *pacer, const char *tool, bool spawns)
{
    if (!spawns)
        table_remove(&pacer->spawning, tool, strlen(tool));
    else if (pacer->spawning.count < MAX_TOOLS)
        table_put(&pacer->spawning, tool, strlen(tool), pacer);
}

void pacer_forget_tools(struct pacer *pacer)
{
    table_release(&pacer->spawning, NULL);
    pacer->spawning = (struct table){0};
}

static bool is_paced(const struct call *call)
{
    const struct pacer *pacer = &call->calls->pacer;

    return pacer->server.count && pacer->spawning.count && !call->pace.exempt &&
           table_get(&pacer->spawning, call->tool, strlen(call->tool));
}

/* Time that quick turns save is left for slow ones. Calls keep their order, so none outwaits a later one. */
static void set_deadline(struct call *call)
{
    struct call_line *waiting = &call->calls->turnstile.waiting;
    struct call *other;
    int64_t ahead = 1;

    TAILQ_FOREACH(other, waiting, ticket.entry)
        ahead += other->pace.deadline != 0;
    call->pace.deadline = clock_monotonic() + ahead * WAIT_PER_CALL;
    TAILQ_FOREACH(other, waiting, ticket.entry)
        other->pace.deadline = MIN(other->pace.deadline, call->pace.deadline);
}

/* Pacing must never be why a call finds the line full. */
static bool would_crowd(const struct call *call)
{
    const struct turnstile *turnstile = &call->calls->turnstile;

    return !call->ticket.line && (turnstile->waiting_count >= TURNSTILE_MAX_CALLS / 2 ||
                                  turnstile->waiting_bytes + call->ticket.size > TURNSTILE_MAX_BYTES / 2);
}

bool pacer_allows(struct call *call)
{
    struct pacer *pacer = &call->calls->pacer;

    if (!pacer->busy || !is_paced(call) || would_crowd(call))
        return true;
    if (!call->pace.deadline)
        set_deadline(call);
    poll_soon(pacer);
    return clock_monotonic() >= call->pace.deadline;
}

void pacer_pass(struct call *call)
{
    struct pacer *pacer = &call->calls->pacer;

    if (!is_paced(call))
        return;
    call->pace.turn = pacer->busy ? PACE_JOINED_TURN : PACE_OWN_TURN;
    pacer->busy = true;
    pacer->last_gone = clock_monotonic();
    pacer->in_flight++;
    if (call->calls->turnstile.in_flight_count > 1)
        poll_soon(pacer);
}

void pacer_leave(struct call *call)
{
    struct pacer *pacer = &call->calls->pacer;

    if (call->pace.turn != PACE_NONE && !--pacer->in_flight)
        pacer->busy = false;
}
