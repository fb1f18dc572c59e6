/* The dashboard and /metrics, served from the daemon's loop. docs/guide/dashboard.md and
 * docs/reference/metrics.md describe them. */
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io/settings_file.h"
#include "base/text.h"
#include "daemon/dashboard/routes.h"
#include "daemon/dashboard/state.h"
#include "http/host_port.h"
#include "http/server/origin.h"
#include "protocol/fields.h"

enum {
    MAX_BODY = 16 << 10,
    MAX_CONNECTIONS = 128,
    REQUEST_TIMEOUT_MS = 10000,
    LONGEST_TOKEN_FILE = 4096,
};

static int read_token(const char *path, struct token *token, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = settings_file_read(&text, "--metrics-token", path, LONGEST_TOKEN_FILE, error);

    if (r < 0)
        return r;

    CLEANUP(freep) char *line = memory_copy_n(buffer_text(&text), strcspn(buffer_text(&text), "\n"));

    if (!token_read(token, line))
        return error_set(error, -EINVAL,
                         "the first line of --metrics-token %s must be %d to %d visible ASCII characters",
                         path, TOKEN_MIN_LENGTH, TOKEN_MAX_LENGTH);
    return 0;
}

/* A browser cannot open a wildcard address such as 0.0.0.0, so this puts loopback in its place. */
static char *reachable_url(const char *url)
{
    static const char *const wildcards[][2] = {{"//0.0.0.0:", "//127.0.0.1:"}, {"//[::]:", "//[::1]:"}};

    for (size_t i = 0; i < ARRAY_SIZE(wildcards); i++) {
        const char *at = strstr(url, wildcards[i][0]);

        if (at)
            return memory_format("%.*s%s%s", (int)(at - url), url, wildcards[i][1],
                                 at + strlen(wildcards[i][0]));
    }
    return memory_copy(url);
}

/* Fills in the options of the listener. */
static int configure(struct dashboard_state *state, const struct dashboard_options *given,
                     struct error *error)
{
    struct http_server_options *options = &state->options;
    const char *listen = given->listen;
    struct host_port host_port;

    if (!given->tls_cert != !given->tls_key)
        return error_set(error, -EINVAL, "give both --tls-cert and --tls-key, or neither");
    *options = (struct http_server_options){
        .listen = listen,
        .hosts = given->hosts,
        .tls_cert = given->tls_cert,
        .tls_key = given->tls_key,
        .max_body = MAX_BODY,
        .max_connections = MAX_CONNECTIONS,
        .request_timeout = REQUEST_TIMEOUT_MS,
    };
    if (strlen(listen) <= strlen("65535") && !listen[strspn(listen, "0123456789")]) {
        (void)snprintf(state->loopback, sizeof(state->loopback), "127.0.0.1:%s", listen);
        options->listen = state->loopback;
    }
    if (!host_port_parse(options->listen, &host_port) || host_port.port < 0)
        return error_set(error, -EINVAL, "%s takes PORT or HOST:PORT, such as 9470 or [::1]:9470, not \"%s\"",
                         given->flag, listen);
    return origin_check_lists(options, error);
}

static int check_options(const struct daemon_options *options, struct error *error)
{
    const struct dashboard_options *given = &options->dashboard;

    if (given->listen)
        return configure(&(struct dashboard_state){0}, given, error);
    if (given->metrics_token_path)
        return error_set(error, -EINVAL, "--metrics-token needs %s", given->flag);
    if (given->hosts || given->tls_cert || given->tls_key)
        return error_set(error, -EINVAL, "--allow-hosts, --tls-cert and --tls-key need %s", given->flag);
    return 0;
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    const char *token_path = options->dashboard.metrics_token_path;
    struct daemon *daemon = &services->daemon;

    if (!options->dashboard.listen)
        return 0;

    struct dashboard_state *state = memory_new(1, sizeof(*state));

    FEATURE_DATA(daemon, dashboard_feature) = state;
    services->is_watched = true;
    state->daemon = daemon;
    auth_init(&state->auth);
    history_init(&state->history, daemon);
    denials_init(&state->denials);

    int r = configure(state, &options->dashboard, error);

    if (r == 0 && token_path)
        r = read_token(token_path, &state->metrics_token, error);
    r = r ?: http_server_open(&state->options, &state->server, error);
    if (r < 0)
        return r;
    state->url = reachable_url(http_server_url(state->server));
    http_server_start(state->server, daemon->base, &routes_handlers, state);
    log_notice("the dashboard and /metrics are at %s; `forkfence dashboard` prints a link",
               http_server_url(state->server));
    if (!http_server_is_loopback(state->server) && !state->options.tls_cert)
        log_notice("%s is open to other machines without TLS, so its tokens cross the network in the clear",
                   state->options.listen);
    return 0;
}

static void stop(struct services *services)
{
    struct dashboard_state *state = TAKE(FEATURE_DATA(&services->daemon, dashboard_feature));

    if (!state)
        return;
    services->is_watched = false;
    for (size_t i = 0; i < state->waiting_count; i++)
        exchange_end(state->waiting[i].exchange);
    http_server_free(state->server);
    auth_release(&state->auth);
    history_release(&state->history);
    tool_table_release(&state->tools);
    denials_release(&state->denials);
    metrics_release(&state->metrics);
    free(state->url);
    free(state);
}

static void note_call_start(struct dashboard_state *state, const struct session *session, const cJSON *record)
{
    /* Only the record of a client that has a number names a grant. */
    const struct tool_entry *tool =
        tool_table_find(&state->tools, session, fields_text(record, "grant"), fields_text(record, "tool"));
    bool observed = history_start(&state->history, session, record, tool ? tool->risk : NULL)->observed;

    metrics_count_call(&state->metrics, record, tool && tool->listed, observed);
    if (text_equal(fields_text(record, "decision"), "deny"))
        denials_count(&state->denials, session, record, observed);
}

static void on_record_written(const struct session *session, const cJSON *record)
{
    struct dashboard_state *state = dashboard_of(session->daemon);

    if (!state)
        return;
    if (text_equal(fields_text(record, "event"), "call.start")) {
        note_call_start(state, session, record);
    } else {
        history_add_record(&state->history, session, record);
        metrics_count_record(&state->metrics, record);
    }
}

static void on_session_freeing(struct session *session)
{
    if (dashboard_of(session->daemon))
        tool_table_forget(&dashboard_of(session->daemon)->tools, session);
}

static void on_latency_reported(struct daemon *daemon, int64_t microseconds)
{
    if (dashboard_of(daemon))
        metrics_count_latency(&dashboard_of(daemon)->metrics, microseconds);
}

static int on_tool(const struct control_request *request, struct error *error)
{
    struct dashboard_state *state = dashboard_of(request->connection->daemon);

    (void)error;
    if (state && request->session)
        tool_table_add(&state->tools, request->session, &request->message->tool);
    return 0;
}

/* Answers with a link and a token for the operator, or with neither if there is no dashboard. */
static int on_dashboard(const struct control_request *request, struct error *error)
{
    struct connection *connection = request->connection;
    struct dashboard_state *state = dashboard_of(connection->daemon);
    const struct login *login = NULL;

    if (!state) {
        SEND(connection, OP_DONE);
        return 0;
    }
    if (connection_is_fenced(connection))
        return error_set(error, -EPERM,
                         "a fenced process may not open the dashboard; run this outside the fence");

    int r = auth_issue(&state->auth, connection->credentials.uid, connection->is_approver, clock_monotonic(),
                       &login, error);

    if (!login)
        return r;

    CLEANUP(freep) char *link = memory_format("%s/#ticket=%s", state->url, (const char *)login->ticket.bytes);

    SEND(connection, OP_DONE,
         .done = {.link = link, .url = state->url, .token = (const char *)login->token.bytes});
    return 0;
}

struct feature dashboard_feature = {
    .events.session_freeing = on_session_freeing,
    .requests[OP_TOOL] = on_tool,
    .requests[OP_DASHBOARD] = on_dashboard,
    .check_options = check_options,
    .start = start,
    .stop_listening = stop,
    .record_written = on_record_written,
    .latency_reported = on_latency_reported,
};
