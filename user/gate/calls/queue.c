#include "gate/calls/queue.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/calls/call.h"

static uint64_t most_calls(struct resources resources)
{
    return resources_has(&resources, RESOURCE_CONCURRENT_CALLS) ? resources.value[RESOURCE_CONCURRENT_CALLS]
                                                                : RESOURCE_UNLIMITED;
}

/* Counts the calls in flight of the parties that have `policy`, or with NULL those of every party. */
static bool has_room(const struct call *call, const struct policy *policy, struct resources session,
                     struct resources tool)
{
    const struct turnstile *turnstile = &call->calls->turnstile;
    const struct call *other;
    uint64_t all = 0;
    uint64_t alike = 0;

    if (turnstile->in_flight_count < most_calls(session) && turnstile->in_flight_count < most_calls(tool))
        return true;
    TAILQ_FOREACH(other, &turnstile->in_flight, ticket.entry) {
        if (policy && other->party->policy != policy)
            continue;
        all++;
        alike += text_equal(other->tool, call->tool);
    }
    return all < most_calls(session) && alike < most_calls(tool);
}

static struct resources session_resources(const struct calls *calls, const struct policy *policy)
{
    struct resources resources = policy_session_resources(policy);

    resources_overlay(&resources, &calls->turnstile.session_limits);
    return resources;
}

/* Where parties share a server, its own limits bind them all together, so opening another MCP session gains a
 * client nothing. A party's policy counts only the calls under it, or other grants could fill its places. */
static bool respects_policy(const struct call *call)
{
    const struct calls *calls = call->calls;
    const struct policy *policy = call->party->policy;

    return has_room(call, NULL, session_resources(calls, calls->own.policy), calls->limits) &&
           has_room(call, policy, session_resources(calls, policy), call->resources);
}

/* A serial call in flight is the only one. One that is queued holds up those behind it, or it might starve.
 */
static bool respects_serial(const struct call *call)
{
    const struct turnstile *turnstile = &call->calls->turnstile;
    const struct call *other = TAILQ_FIRST(&turnstile->in_flight);

    if (other && (call->serial || other->serial))
        return false;
    for (other = TAILQ_FIRST(&turnstile->waiting); other && other != call;
         other = TAILQ_NEXT(other, ticket.entry)) {
        if (other->serial && other->state == CALL_QUEUED)
            return false;
    }
    return true;
}

/* The one condition for going. Whatever can make it true must call turnstile_stir(). */
static bool may_go(struct call *call)
{
    const struct calls *calls = call->calls;
    const struct policy *ceiling = calls->ceiling ? calls->ceiling->policy : NULL;

    if (ceiling &&
        !has_room(call, NULL, policy_session_resources(ceiling), policy_call_resources(ceiling, call->tool)))
        return false;
    if (!calls->observe && !respects_policy(call))
        return false;
    return respects_serial(call) && pacer_allows(call);
}

static struct call *next_to_go(const struct turnstile *turnstile)
{
    struct call *call;

    TAILQ_FOREACH(call, &turnstile->waiting, ticket.entry) {
        if (call->state == CALL_QUEUED && may_go(call))
            break;
    }
    return call;
}

static void on_stir(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    for (struct call *call; (call = next_to_go(context));) {
        if (call_review(call))
            call_go(call);
        call_tell_owner(call);
    }
}

void turnstile_init(struct turnstile *turnstile, struct event_base *base)
{
    turnstile->base = base;
    turnstile->stir = evtimer_new(base, on_stir, turnstile);
    TAILQ_INIT(&turnstile->waiting);
    TAILQ_INIT(&turnstile->in_flight);
}

void turnstile_release(struct turnstile *turnstile)
{
    if (turnstile->stir)
        event_free(TAKE(turnstile->stir));
}

void turnstile_stir(struct turnstile *turnstile)
{
    if (turnstile->waiting_count)
        event_active(turnstile->stir, EV_TIMEOUT, 0);
}

/* A place that has just become free belongs to a call that waited for it. */
bool turnstile_is_open(struct call *call)
{
    return may_go(call) && !next_to_go(&call->calls->turnstile);
}

bool turnstile_wait(struct call *call)
{
    struct turnstile *turnstile = &call->calls->turnstile;

    if (turnstile->waiting_count >= TURNSTILE_MAX_CALLS ||
        turnstile->waiting_bytes + call->ticket.size > TURNSTILE_MAX_BYTES)
        return false;
    call->ticket.line = &turnstile->waiting;
    TAILQ_INSERT_TAIL(&turnstile->waiting, call, ticket.entry);
    turnstile->waiting_count++;
    turnstile->waiting_bytes += call->ticket.size;
    return true;
}

void turnstile_pass(struct call *call)
{
    struct turnstile *turnstile = &call->calls->turnstile;

    turnstile_leave(call);
    call->ticket.line = &turnstile->in_flight;
    TAILQ_INSERT_TAIL(&turnstile->in_flight, call, ticket.entry);
    turnstile->in_flight_count++;
    pacer_pass(call);
}

void turnstile_leave(struct call *call)
{
    struct turnstile *turnstile = &call->calls->turnstile;
    struct call_line *line = TAKE(call->ticket.line);

    if (!line)
        return;
    TAILQ_REMOVE(line, call, ticket.entry);
    if (line == &turnstile->waiting) {
        turnstile->waiting_count--;
        turnstile->waiting_bytes -= call->ticket.size;
    } else {
        turnstile->in_flight_count--;
        pacer_leave(call);
    }
    turnstile_note_activity(turnstile);
    turnstile_stir(turnstile);
}

void turnstile_note_activity(struct turnstile *turnstile)
{
    turnstile->last_activity = clock_monotonic();
}

void turnstile_turn_away(struct turnstile *turnstile, const struct party *party, bool all)
{
    TAILQ_FOREACH_SAFE(call, &turnstile->waiting, ticket.entry) {
        if ((!all && call->state != CALL_HELD) || (party && call->party != party))
            continue;
        if (call->state == CALL_QUEUED)
            call_record_denial(call, "session_end");
        call_fail(call,
                  memory_format("forkfence: refused %s: the session ended while the call waited. It did "
                                "not run.",
                                call->tool));
        call_tell_owner(call);
    }
}
