#include "transport/proxy_upstream/backend.h"

#include "gate/session/shared_loop.h"
#include "transport/proxy/tokens.h"
#include "transport/proxy_upstream/forward.h"

enum {
    ROOM = 16, /* in the probe's tables, counted in sessions that have a server of their own */
    SPARE_FETCHES = 64,
};

struct forward {
    struct backend backend; /* first, so that it converts to the whole */
    struct proxy *proxy;
    struct upstream_server upstream_server;
    struct task_owners *task_owners; /* NULL with only one grant */
    int64_t last_client;
};

static void on_closed(struct upstream *upstream)
{
    struct proxied_session *proxied_session = upstream->owner;

    if (proxied_session->deletion)
        exchange_reply(proxied_session->deletion, STATUS_OK, NULL, "", 0);
    proxied_session->upstream_server->clients--;
    upstream_server_wake(proxied_session->upstream_server);
    gate_client_release(&proxied_session->client);
    buffer_release(&proxied_session->undelivered_events);
    mcp_session_release(&proxied_session->mcp_session);
    free(proxied_session);
}

static void end_proxied_session(struct mcp_session *mcp_session)
{
    struct proxied_session *proxied_session = (struct proxied_session *)mcp_session;
    const char *fault = upstream_server_fault(proxied_session->upstream_server);

    proxied_session->upstream.unreachable = fault;
    upstream_session_close(&proxied_session->upstream, fault ?: mcp_session->end_cause ?: "the session ended before the upstream replied", on_closed);
}

static void evict(void *owner)
{
    struct mcp_session *mcp_session;

    TAILQ_FOREACH(mcp_session, &((struct forward *)owner)->proxy->mcp_sessions, entry) {
        ((struct proxied_session *)mcp_session)->upstream.unreachable = true;
        mcp_session_end(mcp_session);
    }
}

static struct proxied_session *proxied_session_new(struct forward *forward, struct http_request *request)
{
    struct proxied_session *proxied_session = memory_new(1, sizeof(*proxied_session));
    struct upstream_server *upstream_server = &forward->upstream_server;

    proxied_session->upstream_server = upstream_server;
    proxied_session->task_owners = request->initializes ? NULL : forward->task_owners;
    proxied_session->shared = !request->initializes;
    proxied_session->client = (struct gate_client){
        .calls = &upstream_server->shared.calls,
        .policy = request->grant->policy,
        .number = ++forward->last_client,
        .grant = request->grant->name,
    };
    upstream_server->clients++;
    upstream_session_init(&proxied_session->upstream, &proxied_session->client, upstream_server->pool,
                          proxied_session);
    proxied_session->upstream.undelivered = proxied_request_keep_undelivered;
    mcp_session_init(&proxied_session->mcp_session, forward->proxy, request, &proxied_session->client,
                     proxied_session->shared, end_proxied_session);
    return proxied_session;
}

/* A legacy request outlasts its client's connection, so the listener's bounds do not cover it. Replies and
 * cancellations get further room, because they may end what is in flight. */
static const char *overload(const struct forward *forward, const struct http_request *request)
{
    const struct http_server_options *server = &forward->proxy->options->server;
    const struct load *load = pool_load(forward->upstream_server.pool);

    if (load->fetches >=
        server->max_connections + (http_request_asks(request) ? SPARE_FETCHES : 2 * SPARE_FETCHES))
        return "too many requests are open at the upstream (--max-connections); try again";
    if (load->unsent + request->exchange->body.length > http_server_room(server))
        return "too many large requests wait for the upstream to read them; try again";
    return NULL;
}

static void serve(struct backend *backend, struct http_request *request)
{
    struct forward *forward = (struct forward *)backend;
    const char *fault = upstream_server_fault(&forward->upstream_server) ?: overload(forward, request);
    const char *foreign_task = task_owners_check(forward->task_owners, request);

    if (request->mcp_session && request->verb == HTTP_REQUEST_DELETE) {
        ((struct proxied_session *)request->mcp_session)->deletion = request->exchange;
        mcp_session_end(request->mcp_session);
    } else if (!request->mcp_session && request->message.kind == MESSAGE_CANCELLATION) {
        /* It names an id that the clients of any grant may be using. */
        exchange_reply(request->exchange, STATUS_ACCEPTED, NULL, NULL, 0);
    } else if (fault) {
        http_request_refuse_for_now(request, fault);
    } else if (foreign_task) {
        http_request_refuse(request, STATUS_BAD_REQUEST, RPC_INVALID_PARAMS, "%s", foreign_task);
    } else if (request->mcp_session || (!request->initializes && request->grant->mcp_session)) {
        if (!request->mcp_session)
            mcp_session_join(request->grant->mcp_session, request);
        proxied_request_start((struct proxied_session *)request->mcp_session, request);
    } else if (mcp_session_has_room(forward->proxy, request)) {
        proxied_request_start(proxied_session_new(forward, request), request);
    }
}

static const char *fault(struct backend *backend)
{
    struct upstream_server *upstream_server = &((struct forward *)backend)->upstream_server;

    return upstream_server_fault(upstream_server)
               ?: link_connect(upstream_server->shared.calls.link) ? NULL
                                                                   : "the daemon cannot be reached";
}

static void forward_free(struct backend *backend)
{
    upstream_server_release(&((struct forward *)backend)->upstream_server);
    task_owners_free(((struct forward *)backend)->task_owners);
    free(backend);
}

static void warn_of_grants(const struct proxy *proxy)
{
    const struct grant *grant;

    for (size_t i = 0; (grant = grants_at(proxy->grants, i)); i++) {
        const char *const *helpers = policy_helpers(grant->policy);
        uint32_t given = policy_session_resources(grant->policy).given & ~(1U << RESOURCE_CONCURRENT_CALLS);

        if (grant->policy != proxy->options->session.policy && (given || (helpers && *helpers)))
            log_notice(
                "the grants share one server, so its resources.session and helpers are those of --policy, "
                "not those of the grant %s",
                grant->name);
    }
}

struct backend *upstream_backend_open(struct proxy *proxy, void *context)
{
    warn_of_grants(proxy);
    if (!loop_owner_open(&proxy->loop_owner, &proxy->loop_owner_options, ROOM))
        return NULL;

    struct forward *forward = memory_new(1, sizeof(*forward));

    *forward = (struct forward){
        .backend = {serve, fault, forward_free},
        .proxy = proxy,
        .task_owners = grants_at(proxy->grants, 1) ? task_owners_new() : NULL,
        .upstream_server = {.evict = evict, .owner = forward},
    };
    if (upstream_server_open(&forward->upstream_server, context, &proxy->loop_owner))
        return &forward->backend;
    forward_free(&forward->backend);
    return NULL;
}
