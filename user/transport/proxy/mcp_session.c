#include "transport/proxy/mcp_session.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/callback.h"
#include "base/clock.h"
#include "transport/proxy/backend.h"

struct expired_mcp_session {
    const struct grant *grant;
    const char *cause;
};

static void expire_idle(struct mcp_session *mcp_session)
{
    mcp_session_expire(mcp_session, "idle", "the session has ended because it was idle (--idle-timeout)");
}

DEFINE_CALLBACK(on_idle, expire_idle)

void mcp_session_init(struct mcp_session *mcp_session, struct proxy *proxy, struct http_request *request,
                      struct gate_client *client, bool shared, void (*end)(struct mcp_session *mcp_session))
{
    *mcp_session = (struct mcp_session){
        .proxy = proxy,
        .grant = request->grant,
        .client = client,
        .number = ++proxy->last_mcp_session_number,
        .end = end,
        .last_used = clock_monotonic(),
        .idle_timer = timer_new(proxy->loop_owner.base, on_idle, mcp_session),
    };
    TAILQ_INIT(&mcp_session->requests);
    TAILQ_INIT(&mcp_session->waiting);
    TAILQ_INSERT_TAIL(&proxy->mcp_sessions, mcp_session, entry);
    proxy->mcp_session_count++;
    log_debug("MCP session %" PRIu64 " begins for the grant %s", mcp_session->number,
              mcp_session->grant->name);
    if (shared && mcp_session->grant->mcp_session_was_evicted)
        gate_client_add_note(
            client, "forkfence: your previous session was idle, and was ended to make room for another "
                    "(--max-sessions). What its calls started may no longer be running.");
    if (shared) {
        mcp_session->grant->mcp_session = mcp_session;
        mcp_session->grant->mcp_session_was_evicted = false;
    }
    mcp_session_join(mcp_session, request);
}

static char *random_id(void)
{
    unsigned long long bits[2];

    while (getrandom(bits, sizeof(bits), 0) != sizeof(bits)) {
        if (errno != EINTR)
            exit(log_error(EXIT_FAILURE, "cannot get random bytes for a session's id: %m"));
    }
    return memory_format("%016llx%016llx", bits[0], bits[1]);
}

bool mcp_session_name(struct mcp_session *mcp_session, const char *id)
{
    struct table *table = &mcp_session->proxy->mcp_sessions_by_id;

    if (id && table_get(table, id, strlen(id)))
        return false;
    mcp_session->id = id ? memory_copy(id) : random_id();
    if (!mcp_session->ending)
        table_put(table, mcp_session->id, strlen(mcp_session->id), mcp_session);
    return true;
}

void mcp_session_join(struct mcp_session *mcp_session, struct http_request *request)
{
    assert(!request->mcp_session && !request->awaited);
    request->mcp_session = mcp_session;
    TAILQ_INSERT_TAIL(&mcp_session->requests, request, entry);
    exchange_set_group(request->exchange, mcp_session->number);
    evtimer_del(mcp_session->idle_timer);
}

void mcp_session_leave(struct http_request *request)
{
    struct mcp_session *mcp_session = TAKE(request->mcp_session);

    if (request->awaited)
        TAILQ_REMOVE(&request->awaited->waiting, request, entry);
    request->awaited = NULL;
    if (!mcp_session)
        return;
    TAILQ_REMOVE(&mcp_session->requests, request, entry);
    if (mcp_session->ending)
        return;
    /* A long-lived request does not count as use, because even an idle client reopens its stream whenever
     * that breaks. */
    if (!request->long_lived) {
        mcp_session->last_used = clock_monotonic();
        TAILQ_REMOVE(&mcp_session->proxy->mcp_sessions, mcp_session, entry);
        TAILQ_INSERT_TAIL(&mcp_session->proxy->mcp_sessions, mcp_session, entry);
    }
    if (TAILQ_EMPTY(&mcp_session->requests))
        evtimer_add(mcp_session->idle_timer, CLOCK_DELAY(mcp_session->proxy->options->idle_timeout));
}

bool mcp_session_is_backed_up(const struct mcp_session *mcp_session)
{
    return http_server_is_backed_up(mcp_session->proxy->server, mcp_session->number);
}

static void hide(struct mcp_session *mcp_session)
{
    if (mcp_session->id && !mcp_session->ending)
        table_remove(&mcp_session->proxy->mcp_sessions_by_id, mcp_session->id, strlen(mcp_session->id));
    if (mcp_session->grant->mcp_session == mcp_session)
        mcp_session->grant->mcp_session = NULL;
    mcp_session->ending = true;
    evtimer_del(mcp_session->idle_timer);
}

void mcp_session_end(struct mcp_session *mcp_session)
{
    if (mcp_session->ending)
        return;
    hide(mcp_session);
    log_debug("MCP session %" PRIu64 " is ending", mcp_session->number);
    mcp_session->end(mcp_session);
}

void mcp_session_expire(struct mcp_session *mcp_session, const char *reason, const char *cause)
{
    mcp_session->client->end_reason = reason;
    mcp_session->end_cause = cause;
    if (mcp_session->id)
        *(struct expired_mcp_session *)lru_cache_put(&mcp_session->proxy->end_causes, mcp_session->id,
                                                     sizeof(struct expired_mcp_session)) =
            (struct expired_mcp_session){mcp_session->grant, cause};
    mcp_session_end(mcp_session);
}

const char *mcp_session_recall_cause(struct proxy *proxy, const struct grant *grant, const char *id)
{
    const struct expired_mcp_session *expired = lru_cache_get(&proxy->end_causes, id);

    return expired && expired->grant == grant ? expired->cause : NULL;
}

void mcp_session_release(struct mcp_session *mcp_session)
{
    struct proxy *proxy = mcp_session->proxy;

    hide(mcp_session);
    while (!TAILQ_EMPTY(&mcp_session->requests))
        mcp_session_leave(TAILQ_FIRST(&mcp_session->requests));
    TAILQ_REMOVE(&proxy->mcp_sessions, mcp_session, entry);
    proxy->mcp_session_count--;
    event_free(mcp_session->idle_timer);
    free(mcp_session->id);
    free(mcp_session->version);
    TAILQ_FOREACH_SAFE(request, &mcp_session->waiting, entry) {
        mcp_session_leave(request);
        request->exchange->changed = NULL;
        proxy->backend->serve(proxy->backend, request);
    }
}
