#include "transport/proxy/checks.h"

#include <strings.h>

#include "base/text.h"
#include "http/server/origin.h"
#include "mcp/edit.h"
#include "mcp/http_headers.h"
#include "transport/proxy/backend.h"
#include "transport/proxy/response.h"

/* Each check returns false once it has answered the exchange. */
#define REFUSE(...) (exchange_refuse(__VA_ARGS__), false)

static const char *explain(struct buffer *body, int status, const char *cause)
{
    response_add_refusal(body, (struct json){0}, status < 500 ? RPC_INVALID_REQUEST : RPC_INTERNAL_ERROR,
                         cause);
    return RESPONSE_JSON_TYPE;
}

static void report_health(struct proxy *proxy, struct exchange *exchange, bool readiness)
{
    struct backend *backend = proxy->backend;
    const char *fault = NULL;

    if (readiness && proxy->state != PROXY_SERVING)
        fault = "the proxy is stopping";
    else if (readiness && backend->fault)
        fault = backend->fault(backend);

    CLEANUP(freep) char *text = memory_format("%s\n", fault ?: "ok");

    exchange_reply(exchange, fault ? STATUS_UNAVAILABLE : STATUS_OK, "text/plain; charset=utf-8", text,
                   strlen(text));
}

static bool check_path(struct proxy *proxy, struct exchange *exchange)
{
    const char *path = exchange->path;

    if (text_equal(path, PROXY_MCP_PATH) || text_equal(path, PROXY_MCP_PATH "/"))
        return true;
    if (text_equal(path, "/healthz") || text_equal(path, "/readyz")) {
        report_health(proxy, exchange, text_equal(path, "/readyz"));
        return false;
    }
    return REFUSE(exchange, STATUS_NOT_FOUND, "%sStreamable HTTP is served at " PROXY_MCP_PATH,
                  text_equal(path, "/sse") ? "the deprecated HTTP+SSE transport is not supported; " : "");
}

/* If one of these headers came twice, a load balancer or the upstream might read another value than the proxy
 * does. */
static bool check_repeats(struct exchange *exchange)
{
    static const char *const names[] = {
        "Host",       "Origin",   "Authorization",      "Content-Type",
        "Mcp-Method", "Mcp-Name", PROXY_SESSION_HEADER, PROXY_VERSION_HEADER,
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (exchange_repeats_header(exchange, names[i]))
            return REFUSE(exchange, STATUS_BAD_REQUEST, "the %s header is given twice", names[i]);
    }
    return true;
}

static bool check_origin(const struct proxy *proxy, struct exchange *exchange)
{
    const struct http_server_options *options = &proxy->options->server;
    const char *host = exchange_header(exchange, "Host");
    const char *origin = exchange_header(exchange, "Origin");
    /* A service on the network may be reached under many names. A web page that uses DNS rebinding to reach
     * it still has no token. */
    bool any_host = proxy->options->tokens_path && !options->hosts && !http_server_is_loopback(proxy->server);

    if (!host)
        return REFUSE(exchange, STATUS_BAD_REQUEST, "the Host header is missing");

    bool known = origin_knows_host(options, host);

    if (!known && !any_host)
        return REFUSE(exchange, STATUS_FORBIDDEN, "the host %.255s is not among --allow-hosts", host);
    if (!origin || (known && origin_is_own(origin, host)))
        return true;
    if (!origin_is_listed(options, origin))
        return REFUSE(exchange, STATUS_FORBIDDEN, "the origin %.255s is not among --allow-origins", origin);
    exchange_add_header(exchange, "Access-Control-Allow-Origin", origin);
    exchange_add_header(exchange, "Access-Control-Expose-Headers", PROXY_SESSION_HEADER ", WWW-Authenticate");
    exchange_add_header(exchange, "Vary", "Origin");
    if (!text_equal(exchange->method, "OPTIONS"))
        return true;
    exchange_add_header(exchange, "Access-Control-Allow-Methods", "GET, POST, DELETE");
    exchange_add_header(exchange, "Access-Control-Allow-Headers",
                        exchange_header(exchange, "Access-Control-Request-Headers") ?: "Content-Type");
    exchange_reply(exchange, STATUS_NO_CONTENT, NULL, NULL, 0);
    return false;
}

static bool check_token(const struct proxy *proxy, struct http_request *request)
{
    const char *header = exchange_header(request->exchange, "Authorization");

    request->grant = grants_find(proxy->grants, header);
    request->authorization = proxy->options->tokens_path ? NULL : header;
    if (request->grant)
        return true;
    exchange_add_header(request->exchange, "WWW-Authenticate",
                        header ? "Bearer realm=\"forkfence\", error=\"invalid_token\""
                               : "Bearer realm=\"forkfence\"");
    return REFUSE(request->exchange, STATUS_UNAUTHORIZED, "%s",
                  header ? "the bearer token is not known" : "send a token, as Authorization: Bearer TOKEN");
}

static bool is_json(const char *type)
{
    static const char json[] = "application/json";

    return type && strncasecmp(type, json, strlen(json)) == 0 && strcspn(type, "; \t") == strlen(json);
}

static bool check_method(struct http_request *request)
{
    struct exchange *exchange = request->exchange;

    if (text_equal(exchange->method, "POST")) {
        request->verb = HTTP_REQUEST_POST;
        return is_json(exchange_header(exchange, "Content-Type")) ||
               REFUSE(exchange, STATUS_BAD_TYPE, "the Content-Type must be application/json");
    }
    request->long_lived = text_equal(exchange->method, "GET");
    request->verb = request->long_lived ? HTTP_REQUEST_GET : HTTP_REQUEST_DELETE;
    if (request->long_lived || text_equal(exchange->method, "DELETE"))
        return true;
    exchange_add_header(exchange, "Allow", "GET, POST, DELETE");
    return REFUSE(exchange, STATUS_BAD_METHOD, "the methods are GET, POST and DELETE");
}

static bool asks_for_resource_metadata(const struct proxy *proxy, const struct exchange *exchange)
{
    size_t length = strlen(PROXY_RESOURCE_METADATA_PATH);

    return !proxy->options->tokens_path && proxy->backend && proxy->backend->serve_resource_metadata &&
           strncmp(exchange->path, PROXY_RESOURCE_METADATA_PATH, length) == 0 &&
           (!exchange->path[length] || exchange->path[length] == '/');
}

/* Such an exchange gets no `tag`, which is how serve() tells it from a request to /mcp. */
static void admit_resource_metadata(const struct proxy *proxy, struct exchange *exchange)
{
    if (!check_repeats(exchange) || !check_origin(proxy, exchange) || text_equal(exchange->method, "GET"))
        return;
    exchange_add_header(exchange, "Allow", "GET");
    exchange_refuse(exchange, STATUS_BAD_METHOD, "the only method at this path is GET");
}

static void serve_resource_metadata(const struct proxy *proxy, struct exchange *exchange)
{
    exchange_drop_body(exchange);
    if (proxy->state == PROXY_SERVING) {
        proxy->backend->serve_resource_metadata(proxy->backend, exchange);
    } else {
        exchange_add_header(exchange, "Retry-After", "1");
        exchange_refuse(exchange, STATUS_UNAVAILABLE, "the proxy is stopping");
    }
}

static void admit(void *context, struct exchange *exchange)
{
    struct proxy *proxy = context;
    struct http_request request = {.exchange = exchange};

    if (asks_for_resource_metadata(proxy, exchange)) {
        admit_resource_metadata(proxy, exchange);
        return;
    }
    if (!check_path(proxy, exchange) || !check_repeats(exchange) || !check_origin(proxy, exchange) ||
        !check_token(proxy, &request) || !check_method(&request))
        return;
    exchange->tag = memcpy(memory_new(1, sizeof(request)), &request, sizeof(request));
}

/* A session of another grant is refused in the same words as one that does not exist. */
static bool check_session(struct proxy *proxy, struct http_request *request)
{
    const char *id = request->modern ? NULL : exchange_header(request->exchange, PROXY_SESSION_HEADER);
    struct mcp_session *mcp_session = id ? table_get(&proxy->mcp_sessions_by_id, id, strlen(id)) : NULL;

    if (!id)
        return true;
    if (!mcp_session || mcp_session->grant != request->grant) {
        http_request_refuse(request, STATUS_NOT_FOUND, RPC_INVALID_REQUEST, "%s; initialize a new one",
                            mcp_session_recall_cause(proxy, request->grant, id)
                                ?: "the session is not known, or has ended");
        return false;
    }
    if (request->initializes) {
        http_request_refuse(request, STATUS_BAD_REQUEST, RPC_INVALID_REQUEST,
                            "the session is initialized already; leave out " PROXY_SESSION_HEADER
                            " for a new one");
        return false;
    }
    mcp_session_join(mcp_session, request);
    return true;
}

/* `initialize` negotiates the version in its body, and may settle on one that forkfence does not know. */
static bool check_version(struct http_request *request)
{
    CLEANUP(buffer_release) struct buffer answer = {0};
    const char *version = exchange_header(request->exchange, PROXY_VERSION_HEADER);

    if (!version || request->initializes || http_headers_know_version(version) ||
        (request->mcp_session && request->mcp_session->version &&
         text_equal(request->mcp_session->version, version)))
        return true;
    http_headers_add_version_error(&answer, request->message.id, version);
    response_send_json(request->exchange, STATUS_BAD_REQUEST, edit_span(&answer));
    return false;
}

/* Replies and cancellations still pass during a drain, because a call in flight may need them to end. */
static bool check_state(const struct proxy *proxy, struct http_request *request)
{
    if (proxy->state == PROXY_SERVING || (proxy->state == PROXY_DRAINING && !http_request_asks(request)))
        return true;
    http_request_refuse_for_now(request, "the proxy is stopping");
    return false;
}

static void serve(void *context, struct exchange *exchange)
{
    struct proxy *proxy = context;
    struct http_request *request = exchange->tag;

    if (!request) {
        serve_resource_metadata(proxy, exchange);
        return;
    }
    if ((request->verb == HTTP_REQUEST_POST && !http_request_read(request)) || !check_state(proxy, request) ||
        !check_session(proxy, request) || !check_version(request))
        return;
    log_debug("serving a %s of %zu bytes for the grant %s", exchange->method, exchange->body.length,
              request->grant->name);
    request->counted = !request->long_lived;
    proxy->working += request->counted;
    proxy->backend->serve(proxy->backend, request);
}

static void ended(void *context, struct exchange *exchange)
{
    CLEANUP(freep) struct http_request *request = exchange->tag;
    struct proxy *proxy = context;

    if (!request)
        return;
    proxy->working -= request->counted;
    mcp_session_leave(request);
}

const struct http_server_handlers proxy_check_handlers = {admit, serve, ended, explain};
