/* Makes room for a new session at --max-sessions. Many clients never end theirs, so an idle one is evicted.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "transport/proxy/backend.h"

enum {
    /* Without this, clients that come together would evict each other between `initialize` and their first
     * call. */
    LEAST_IDLE_MS = 2000,
};

/* A long-lived request does not count as work. A call does, even with no request open, because its client may
 * have lost the connection, or it may be a task. */
static bool is_working(const struct mcp_session *mcp_session)
{
    const struct http_request *request;

    TAILQ_FOREACH(request, &mcp_session->requests, entry) {
        if (!request->long_lived)
            return true;
    }
    return gate_client_has_calls(mcp_session->client);
}

/* The lowest rank is evicted first. The grant's own MCP sessions rank below those of other grants. Within
 * each group, those with no stream rank lower: an open stream shows that the client is still there, and many
 * clients do not initialize again. */
static int rank_idle(const struct mcp_session *mcp_session, const struct grant *grant)
{
    return (mcp_session->grant == grant ? 0 : 2) + (TAILQ_EMPTY(&mcp_session->requests) ? 0 : 1);
}

/* The longest idle MCP session of the lowest rank. */
static struct mcp_session *find_idle(const struct proxy *proxy, const struct grant *grant, int64_t now)
{
    struct mcp_session *found = NULL;
    struct mcp_session *mcp_session;

    TAILQ_FOREACH(mcp_session, &proxy->mcp_sessions, entry) {
        if (now - mcp_session->last_used < LEAST_IDLE_MS)
            break;
        if (!mcp_session->ending && (!found || rank_idle(mcp_session, grant) < rank_idle(found, grant)) &&
            !is_working(mcp_session))
            found = mcp_session;
    }
    return found;
}

/* Finds an MCP session that is ending already, and whose place the request can have. A grant's requests other
 * than `initialize` will share one MCP session, so they all wait for the same place. */
static struct mcp_session *find_ending(const struct proxy *proxy, const struct http_request *request)
{
    struct mcp_session *unclaimed = NULL;
    struct mcp_session *mcp_session;

    TAILQ_FOREACH(mcp_session, &proxy->mcp_sessions, entry) {
        const struct http_request *first = TAILQ_FIRST(&mcp_session->waiting);

        if (first && first->grant == request->grant && !first->initializes && !request->initializes)
            return mcp_session;
        if (!first && mcp_session->ending)
            unclaimed = mcp_session;
    }
    return unclaimed;
}

static struct mcp_session *evict_for(struct proxy *proxy, const struct grant *grant)
{
    int64_t now = clock_monotonic();
    struct mcp_session *mcp_session = find_idle(proxy, grant, now);

    if (!mcp_session)
        return NULL;
    log_notice("evicted a session of %s that was idle for %" PRId64 " s, to make room for one of %s "
               "(--max-sessions is %zu)",
               mcp_session->grant->name, (now - mcp_session->last_used) / 1000, grant->name,
               proxy->options->max_sessions);
    mcp_session->grant->mcp_session_was_evicted |= mcp_session == mcp_session->grant->mcp_session;
    mcp_session_expire(mcp_session, "evicted",
                       "the session was idle, and has ended to make room for another (--max-sessions)");
    return mcp_session;
}

static void on_waiting_changed(void *owner)
{
    struct exchange *exchange = owner;

    if (exchange->gone)
        exchange_end(exchange);
}

bool mcp_session_has_room(struct proxy *proxy, struct http_request *request)
{
    struct backend *backend = proxy->backend;

    if (proxy->state == PROXY_SERVING && proxy->mcp_session_count < proxy->options->max_sessions)
        return true;

    /* No session is evicted for one that could not start. */
    const char *fault = proxy->state == PROXY_SERVING ? backend->fault(backend) : "the proxy is stopping";
    struct mcp_session *mcp_session =
        fault ? NULL : (find_ending(proxy, request) ?: evict_for(proxy, request->grant));

    if (!mcp_session) {
        CLEANUP(freep)
        char *full = memory_format("%zu sessions are open (--max-sessions), and none is idle; end one with "
                                   "DELETE, or try again later",
                                   proxy->mcp_session_count);

        http_request_refuse_for_now(request, fault ?: full);
        return false;
    }
    request->awaited = mcp_session;
    TAILQ_INSERT_TAIL(&mcp_session->waiting, request, entry);
    request->exchange->changed = on_waiting_changed;
    request->exchange->owner = request->exchange;
    return false;
}
