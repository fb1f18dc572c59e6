#include "daemon/dashboard/routes.h"

#include "base/clock.h"
#include "base/text.h"
#include "daemon/dashboard/api.h"
#include "daemon/dashboard/page.h"
#include "http/server/origin.h"
#include "protocol/fields.h"

/* Each check returns false once it has answered the exchange. */
#define REFUSE(...) (exchange_refuse(__VA_ARGS__), false)

enum access {
    ACCESS_TICKET,
    ACCESS_USER,
    ACCESS_METRICS,
};

static const struct dashboard_route {
    const char *method;
    const char *path;
    enum access access;
    void (*serve)(struct api_request *request);
} routes[] = {
    {"POST", "/api/login", ACCESS_TICKET, NULL},
    {"GET", "/api/overview", ACCESS_USER, api_overview},
    {"GET", "/api/call", ACCESS_USER, api_call},
    {"GET", "/api/tools", ACCESS_USER, api_tools},
    {"GET", "/api/sandboxes", ACCESS_USER, api_sandboxes},
    {"POST", "/api/decide", ACCESS_USER, api_decide},
    {"GET", "/metrics", ACCESS_METRICS, api_metrics},
};

static const struct field guards[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
     "trusted-types 'none'"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

static const char *explain(struct buffer *body, int status, const char *cause)
{
    (void)status;
    text_add_printable(body, cause, strlen(cause));
    buffer_add_text(body, "\n");
    return "text/plain; charset=utf-8";
}

static const struct dashboard_route *find_route(const struct exchange *exchange)
{
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
        if (text_equal(routes[i].path, exchange->path))
            return &routes[i];
    }
    return NULL;
}

/* With `any_host`, the Host header may name anything. That is for /metrics: a scraper reaches it by many
 * names, and a web page that rebinds a name to this machine still lacks the token. */
static bool check_origin(const struct dashboard_state *dashboard, struct exchange *exchange, bool any_host)
{
    const char *host = exchange_header(exchange, "Host");
    const char *origin = exchange_header(exchange, "Origin");

    if (!host || exchange_repeats_header(exchange, "Host") || exchange_repeats_header(exchange, "Origin"))
        return REFUSE(exchange, STATUS_BAD_REQUEST, "send one Host header, and at most one Origin");
    if (!any_host && !origin_knows_host(&dashboard->options, host))
        return REFUSE(exchange, STATUS_FORBIDDEN, "the host %.255s is not among --allow-hosts", host);
    if (origin && !origin_is_own(origin, host))
        return REFUSE(exchange, STATUS_FORBIDDEN, "the origin %.255s is not the dashboard's own", origin);
    return true;
}

static bool check_method(struct exchange *exchange, const char *method)
{
    if (text_equal(exchange->method, method) ||
        (text_equal(exchange->method, "HEAD") && text_equal(method, "GET")))
        return true;
    exchange_add_header(exchange, "Allow", method);
    return REFUSE(exchange, STATUS_BAD_METHOD, "the method here is %s", method);
}

static bool refuse_token(struct exchange *exchange, enum access access)
{
    static const char *const causes[] = {
        [ACCESS_TICKET] = "this link has been used, or is too old",
        [ACCESS_USER] = "the token is not known, or has expired",
        [ACCESS_METRICS] = "send the token of --metrics-token, as Authorization: Bearer TOKEN",
    };

    exchange_add_header(exchange, "WWW-Authenticate", "Bearer realm=\"forkfence\"");
    return REFUSE(exchange, STATUS_UNAUTHORIZED, "%s", causes[access]);
}

static bool log_in(struct dashboard_state *dashboard, struct exchange *exchange, const struct token *ticket)
{
    const struct login *login = auth_redeem(&dashboard->auth, ticket, clock_monotonic());

    if (!login)
        return refuse_token(exchange, ACCESS_TICKET);
    exchange_reply(exchange, STATUS_OK, "text/plain", (const char *)login->token.bytes,
                   strlen((const char *)login->token.bytes));
    return false;
}

static bool check_token(struct api_request *request, enum access access)
{
    struct dashboard_state *dashboard = request->dashboard;
    struct token token;

    if (!token_read_bearer(&token, exchange_header(request->exchange, "Authorization")))
        return refuse_token(request->exchange, access);
    if (access == ACCESS_TICKET)
        return log_in(dashboard, request->exchange, &token);

    const struct login *login = auth_find(&dashboard->auth, &token, clock_monotonic());

    request->connection =
        (struct connection){.daemon = dashboard->daemon, .credentials.pidfd = -1, .is_cleared = true};
    if (access == ACCESS_METRICS)
        return token_equal(&token, &dashboard->metrics_token) || (login && login->uid == 0) ||
               refuse_token(request->exchange, access);
    if (!login)
        return refuse_token(request->exchange, access);
    request->connection.credentials.uid = login->uid;
    request->connection.is_approver = login->is_approver;
    return true;
}

static void admit(void *context, struct exchange *exchange)
{
    const struct page_file *file = page_find(exchange->path);
    const struct dashboard_route *route = find_route(exchange);
    struct api_request request = {.dashboard = context, .exchange = exchange};

    for (size_t i = 0; i < ARRAY_SIZE(guards); i++)
        exchange_add_header(exchange, guards[i].name, guards[i].value);
    if (!check_origin(context, exchange, route && route->access == ACCESS_METRICS))
        return;
    if (file && check_method(exchange, "GET"))
        exchange_reply(exchange, STATUS_OK, file->type, file->start, (size_t)(file->end - file->start));
    else if (!file && !route)
        exchange_refuse(exchange, STATUS_NOT_FOUND, "the dashboard is at /, and its metrics at /metrics");
    else if (!file && check_method(exchange, route->method) && check_token(&request, route->access))
        exchange->tag = memcpy(memory_new(1, sizeof(request)), &request, sizeof(request));
}

static void serve(void *context, struct exchange *exchange)
{
    struct api_request request = *(struct api_request *)exchange->tag;

    (void)context;
    find_route(exchange)->serve(&request);
}

static void ended(void *context, struct exchange *exchange)
{
    (void)context;
    free(exchange->tag);
}

const struct http_server_handlers routes_handlers = {admit, serve, ended, explain};
