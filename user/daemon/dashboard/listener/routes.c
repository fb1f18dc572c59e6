#include "daemon/dashboard/listener/routes.h"

#include <assert.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include "base/text.h"
#include "daemon/dashboard/listener/listener.h"
#include "daemon/dashboard/listener/page.h"
#include "http/server/origin.h"
#include "protocol/fields.h"

enum {
    LONGEST_NUMBER = 15, /* digits, which reach past the year 9999 in milliseconds */
};

/* Each check returns false once it has answered the exchange. */
#define REFUSE(...) (exchange_refuse(__VA_ARGS__), false)

static const struct route_row {
    const char *method;
    const char *path;
    const char *type; /* of the answer */
} routes[ROUTE_COUNT] = {
    [ROUTE_LOGIN] = {"POST", "/api/login", "text/plain"},
    [ROUTE_OVERVIEW] = {"GET", "/api/overview", "application/json"},
    [ROUTE_CALL] = {"GET", "/api/call", "application/json"},
    [ROUTE_TOOLS] = {"GET", "/api/tools", "application/json"},
    [ROUTE_SANDBOXES] = {"GET", "/api/sandboxes", "application/json"},
    [ROUTE_HISTORY] = {"GET", "/api/history", "application/json"},
    [ROUTE_REPORT] = {"GET", "/api/report", "application/json"},
    [ROUTE_DECIDE] = {"POST", "/api/decide", NULL},
    [ROUTE_STOP] = {"POST", "/api/stop", NULL},
    [ROUTE_STOP_CONTAINER] = {"POST", "/api/stop-container", NULL},
    [ROUTE_DESTROY] = {"POST", "/api/destroy", "application/json"},
    [ROUTE_FORGET] = {"POST", "/api/forget", "application/json"},
    [ROUTE_METRICS] = {"GET", "/metrics", "text/plain; version=0.0.4; charset=utf-8"},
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

enum dashboard_route routes_find(const struct exchange *exchange)
{
    enum dashboard_route route = 0;

    while (route < ROUTE_COUNT && !text_equal(routes[route].path, exchange->path))
        route++;
    return route;
}

/* With `any_host`, the Host header may name anything. That is for /metrics: a scraper reaches it by many
 * names, and a web page that rebinds a name to this machine still lacks the token. */
static bool check_origin(const struct dashboard_listener *listener, struct exchange *exchange, bool any_host)
{
    const char *host = exchange_header(exchange, "Host");
    const char *origin = exchange_header(exchange, "Origin");

    if (!host || exchange_repeats_header(exchange, "Host") || exchange_repeats_header(exchange, "Origin"))
        return REFUSE(exchange, STATUS_BAD_REQUEST, "send one Host header, and at most one Origin");
    if (!any_host && !origin_knows_host(&listener->options, host))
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

static void refuse_token(struct exchange *exchange, enum dashboard_route route)
{
    static const char *const causes[ROUTE_COUNT] = {
        [ROUTE_LOGIN] = "this link has been used, or is too old",
        [ROUTE_METRICS] = "send the token of --metrics-token, as Authorization: Bearer TOKEN",
    };

    exchange_add_header(exchange, "WWW-Authenticate", "Bearer realm=\"forkfence\"");
    exchange_refuse(exchange, STATUS_UNAUTHORIZED, "%s",
                    causes[route] ?: "the token is not known, or has expired");
}

void routes_reply(struct exchange *exchange, int status, const struct buffer *body)
{
    enum dashboard_route route = routes_find(exchange);

    assert(route < ROUTE_COUNT);
    if (status == STATUS_UNAUTHORIZED)
        refuse_token(exchange, route);
    else if (status >= STATUS_BAD_REQUEST)
        exchange_refuse(exchange, status, "%s", buffer_text(body));
    else
        exchange_reply(exchange, status, routes[route].type, body->data, body->length);
}

/* Returns false if the request bears nothing that could be a token. */
static bool begin_request(const struct exchange *exchange, struct dashboard_request *request)
{
    *request = (struct dashboard_request){.route = routes_find(exchange)};
    return token_read_bearer(&request->token, exchange_header(exchange, "Authorization"));
}

/* This refuses a client with no good token before its body is read. A login needs no body, and ends here. */
static void check_token(struct dashboard_listener *listener, struct exchange *exchange)
{
    CLEANUP(buffer_release) struct buffer body = {0};
    struct dashboard_request request;
    bool has_token = begin_request(exchange, &request);

    request.only_checks_token = request.route != ROUTE_LOGIN;

    int status = has_token ? dashboard_listener_ask(listener, &request, &body) : STATUS_UNAUTHORIZED;

    if (status != STATUS_NO_CONTENT)
        routes_reply(exchange, status, &body);
}

static void admit(void *listener, struct exchange *exchange)
{
    const struct page_file *file = page_find(exchange->path);
    enum dashboard_route route = routes_find(exchange);

    for (size_t i = 0; i < ARRAY_SIZE(guards); i++)
        exchange_add_header(exchange, guards[i].name, guards[i].value);
    if (!check_origin(listener, exchange, route == ROUTE_METRICS))
        return;
    if (file && check_method(exchange, "GET"))
        exchange_reply(exchange, STATUS_OK, file->type, file->start, (size_t)(file->end - file->start));
    else if (!file && route == ROUTE_COUNT)
        exchange_refuse(exchange, STATUS_NOT_FOUND, "the dashboard is at /, and its metrics at /metrics");
    else if (!file && check_method(exchange, routes[route].method))
        check_token(listener, exchange);
}

#define COPY_TEXT(member, text) (void)snprintf(member, sizeof(member), "%s", (text) ?: "")

/* An absent number is 0. */
static bool read_number(const char *text, int64_t *number)
{
    text = text ?: "";
    *number = strtoll(text, NULL, 10);
    return !text[strspn(text, "0123456789")] && strlen(text) <= LONGEST_NUMBER;
}

static bool read_query(struct exchange *exchange, struct dashboard_request *request)
{
    struct evkeyvalq parameters;

    if (!exchange->query || evhttp_parse_query_str(exchange->query, &parameters) < 0)
        return true;
#define READ_TEXT(member) COPY_TEXT(request->member, evhttp_find_header(&parameters, #member));
    DASHBOARD_QUERY_TEXTS(READ_TEXT)

    bool has_numbers = read_number(evhttp_find_header(&parameters, "since"), &request->since) &&
                       read_number(evhttp_find_header(&parameters, "until"), &request->until) &&
                       read_number(evhttp_find_header(&parameters, "step"), &request->step_ms);

    evhttp_clear_headers(&parameters);
    return has_numbers ||
           REFUSE(exchange, STATUS_BAD_REQUEST, "since, until and step are numbers of milliseconds");
}

static bool read_decision(struct exchange *exchange, struct dashboard_request *request)
{
    CLEANUP(cJSON_Deletep) cJSON *body = cJSON_ParseWithLength(exchange->body.data, exchange->body.length);

    if (!fields_text(body, "id") || !cJSON_IsBool(fields_get(body, "allow")))
        return REFUSE(exchange, STATUS_BAD_REQUEST, "send a JSON object with \"id\" and \"allow\"");
    COPY_TEXT(request->id, fields_text(body, "id"));
    COPY_TEXT(request->reason, fields_text(body, "reason"));
    request->allow = fields_flag(body, "allow");
    return true;
}

static void serve(void *context, struct exchange *exchange)
{
    CLEANUP(buffer_release) struct buffer body = {0};
    struct dashboard_listener *listener = context;
    struct dashboard_request request;

    (void)begin_request(exchange, &request);
    if (!(request.route == ROUTE_DECIDE ? read_decision : read_query)(exchange, &request))
        return;

    int status = dashboard_listener_ask(listener, &request, &body);

    if (status != STATUS_ACCEPTED) {
        routes_reply(exchange, status, &body);
        return;
    }
    assert(listener->waiting_count < ARRAY_SIZE(listener->waiting));
    listener->waiting[listener->waiting_count++] = exchange;
}

const struct http_server_handlers routes_handlers = {admit, serve, NULL, explain};
