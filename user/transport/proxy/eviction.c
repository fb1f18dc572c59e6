/* Room for a new session at --max-sessions. Many clients never end theirs, so an idle one gives way. */
#include <inttypes.h>

#include "base/clock.h"
#include "transport/proxy/backend.h"

enum {
    /* Without it, the clients of a burst would evict each other between `initialize` and their first call. */
    LEAST_IDLE_MS = 2000,
};

/* A stream that only waits for news is no work. A call is, even with no request open: its client may have
 * lost the connection, or it may be a task. */
static bool is_working(const struct seat *seat)
{
    const struct visit *visit;

    TAILQ_FOREACH(visit, &seat->visits, entry) {
        if (!visit->lasting)
            return true;
    }
    return party_has_calls(seat->party);
}

/* The lowest rank goes first: the grant's own seats before anyone's, and among either, those with no stream.
 * An open stream shows that the client is still there, and many clients do not initialize again. */
static int rank_idle(const struct seat *seat, const struct grant *grant)
{
    return (seat->grant == grant ? 0 : 2) + (TAILQ_EMPTY(&seat->visits) ? 0 : 1);
}

/* The longest idle seat of the lowest rank. */
static struct seat *find_idle(const struct proxy *proxy, const struct grant *grant, int64_t now)
{
    struct seat *found = NULL;
    struct seat *seat;

    TAILQ_FOREACH(seat, &proxy->seats, entry) {
        if (now - seat->last_used < LEAST_IDLE_MS)
            break;
        if (!seat->ending && (!found || rank_idle(seat, grant) < rank_idle(found, grant)) &&
            !is_working(seat))
            found = seat;
    }
    return found;
}

/* A seat that is ending already, and whose place the visit can have. A grant's requests that open no session
 * of their own need only one place between them. */
static struct seat *find_ending(const struct proxy *proxy, const struct visit *visit)
{
    struct seat *unclaimed = NULL;
    struct seat *seat;

    TAILQ_FOREACH(seat, &proxy->seats, entry) {
        const struct visit *first = TAILQ_FIRST(&seat->waiting);

        if (first && first->grant == visit->grant && !first->initializes && !visit->initializes)
            return seat;
        if (!first && seat->ending)
            unclaimed = seat;
    }
    return unclaimed;
}

static struct seat *evict_for(struct proxy *proxy, const struct grant *grant)
{
    int64_t now = clock_monotonic();
    struct seat *seat = find_idle(proxy, grant, now);

    if (!seat)
        return NULL;
    log_notice("evicted a session of %s that was idle for %" PRId64 " s, to make room for one of %s "
               "(--max-sessions is %zu)",
               seat->grant->name, (now - seat->last_used) / 1000, grant->name, proxy->options->max_sessions);
    seat->grant->seat_was_evicted |= seat == seat->grant->seat;
    seat_expire(seat, "evicted",
                "the session was idle, and has ended to make room for another (--max-sessions)");
    return seat;
}

static void on_waiting_changed(void *owner)
{
    struct exchange *exchange = owner;

    if (exchange->gone)
        exchange_end(exchange);
}

bool seat_has_room(struct proxy *proxy, struct visit *visit)
{
    struct backend *backend = proxy->backend;

    if (proxy->state == PROXY_SERVING && proxy->seat_count < proxy->options->max_sessions)
        return true;

    /* No session is evicted for one that could not start. */
    const char *fault = proxy->state == PROXY_SERVING ? backend->fault(backend) : "the proxy is stopping";
    struct seat *seat = fault ? NULL : (find_ending(proxy, visit) ?: evict_for(proxy, visit->grant));

    if (!seat) {
        CLEANUP(freep)
        char *full = memory_format("%zu sessions are open (--max-sessions), and none is idle; end one with "
                                   "DELETE, or try again later",
                                   proxy->seat_count);

        visit_refuse_for_now(visit, fault ?: full);
        return false;
    }
    visit->awaited = seat;
    TAILQ_INSERT_TAIL(&seat->waiting, visit, entry);
    visit->exchange->changed = on_waiting_changed;
    visit->exchange->owner = visit->exchange;
    return false;
}
