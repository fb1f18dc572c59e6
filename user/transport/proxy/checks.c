#include "transport/proxy/checks.h"

#include <strings.h>

#include "base/text.h"
#include "http/server/origin.h"
#include "mcp/http_headers.h"
#include "mcp/own_reply.h"
#include "transport/proxy/backend.h"
#include "transport/proxy/request.h"
#include "transport/proxy/tokens.h"

/* Each check returns false once it has answered the exchange. */
#define REFUSE(...) (exchange_refuse(__VA_ARGS__), false)

static const char *explain(struct buffer *body, int status, const char *cause)
{
    CLEANUP(freep) char *text = memory_format("forkfence: %s", cause);

    own_reply_add_error(body, (struct json){0}, status < 500 ? RPC_INVALID_REQUEST : RPC_INTERNAL_ERROR, text);
    return "application/json";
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

    if (text_equal(path, FRONT_PATH) || text_equal(path, FRONT_PATH "/"))
        return true;
    if (text_equal(path, "/healthz") || text_equal(path, "/readyz")) {
        report_health(proxy, exchange, text_equal(path, "/readyz"));
        return false;
    }
    return REFUSE(exchange, STATUS_NOT_FOUND, "%sStreamable HTTP is served at " FRONT_PATH,
                  text_equal(path, "/sse") ? "the deprecated HTTP+SSE transport is not supported; " : "");
}

/* The proxy and whoever stands before or behind it must read the same value. */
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
    /* A service has many names, and a page that has rebound one still lacks a token. */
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

static bool check_token(const struct proxy *proxy, struct visit *visit)
{
    const char *header = exchange_header(visit->exchange, "Authorization");

    visit->grant = grants_find(proxy->grants, header);
    if (visit->grant)
        return true;
    exchange_add_header(visit->exchange, "WWW-Authenticate",
                        header ? "Bearer realm=\"forkfence\", error=\"invalid_token\""
                               : "Bearer realm=\"forkfence\"");
    return REFUSE(visit->exchange, STATUS_UNAUTHORIZED, "%s",
                  header ? "the bearer token is not known" : "send a token, as Authorization: Bearer TOKEN");
}

static bool is_json(const char *type)
{
    static const char json[] = "application/json";

    return type && strncasecmp(type, json, strlen(json)) == 0 && strcspn(type, "; \t") == strlen(json);
}

static bool check_method(struct visit *visit)
{
    struct exchange *exchange = visit->exchange;

    if (text_equal(exchange->method, "POST")) {
        visit->verb = VISIT_POST;
        return is_json(exchange_header(exchange, "Content-Type")) ||
               REFUSE(exchange, STATUS_BAD_TYPE, "the Content-Type must be application/json");
    }
    visit->lasting = text_equal(exchange->method, "GET");
    visit->verb = visit->lasting ? VISIT_GET : VISIT_DELETE;
    if (visit->lasting || text_equal(exchange->method, "DELETE"))
        return true;
    exchange_add_header(exchange, "Allow", "GET, POST, DELETE");
    return REFUSE(exchange, STATUS_BAD_METHOD, "the methods are GET, POST and DELETE");
}

static void admit(void *context, struct exchange *exchange)
{
    struct proxy *proxy = context;
    struct visit visit = {.exchange = exchange};

    if (!check_path(proxy, exchange) || !check_repeats(exchange) || !check_origin(proxy, exchange) ||
        !check_token(proxy, &visit) || !check_method(&visit))
        return;
    exchange->tag = memcpy(memory_new(1, sizeof(visit)), &visit, sizeof(visit));
}

/* Another grant's session looks like none at all. */
static bool check_session(struct proxy *proxy, struct visit *visit)
{
    const char *id = visit->modern ? NULL : exchange_header(visit->exchange, PROXY_SESSION_HEADER);
    struct seat *seat = id ? table_get(&proxy->seats_by_id, id, strlen(id)) : NULL;

    if (!id)
        return true;
    if (!seat || seat->grant != visit->grant) {
        visit_refuse(visit, STATUS_NOT_FOUND, RPC_INVALID_REQUEST, "%s; initialize a new one",
                     seat_recall_cause(proxy, visit->grant, id) ?: "the session is not known, or has ended");
        return false;
    }
    if (visit->initializes) {
        visit_refuse(visit, STATUS_BAD_REQUEST, RPC_INVALID_REQUEST,
                     "the session is initialized already; leave out " PROXY_SESSION_HEADER " for a new one");
        return false;
    }
    seat_join(seat, visit);
    return true;
}

/* `initialize` negotiates the version in its body, and may settle on one that forkfence does not know. */
static bool check_version(struct visit *visit)
{
    CLEANUP(buffer_release) struct buffer answer = {0};
    const char *version = exchange_header(visit->exchange, PROXY_VERSION_HEADER);

    if (!version || visit->initializes || http_headers_know_version(version) ||
        (visit->seat && visit->seat->version && text_equal(visit->seat->version, version)))
        return true;
    http_headers_add_version_error(&answer, visit->message.id, version);
    exchange_reply(visit->exchange, STATUS_BAD_REQUEST, "application/json", answer.data, answer.length);
    return false;
}

/* A call that is being drained may need the client's replies, or be cancelled. */
static bool check_state(const struct proxy *proxy, struct visit *visit)
{
    if (proxy->state == PROXY_SERVING || (proxy->state == PROXY_DRAINING && !visit_asks(visit)))
        return true;
    visit_refuse_for_now(visit, "the proxy is stopping");
    return false;
}

static void serve(void *context, struct exchange *exchange)
{
    struct proxy *proxy = context;
    struct visit *visit = exchange->tag;

    if ((visit->verb == VISIT_POST && !visit_read(visit)) || !check_state(proxy, visit) ||
        !check_session(proxy, visit) || !check_version(visit))
        return;
    visit->counted = !visit->lasting;
    proxy->working += visit->counted;
    proxy->backend->serve(proxy->backend, visit);
}

static void ended(void *context, struct exchange *exchange)
{
    CLEANUP(freep) struct visit *visit = exchange->tag;
    struct proxy *proxy = context;

    if (!visit)
        return;
    proxy->working -= visit->counted;
    seat_leave(visit);
}

const struct http_server_handlers front_handlers = {admit, serve, ended, explain};
