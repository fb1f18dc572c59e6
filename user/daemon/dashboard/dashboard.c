/* The dashboard and /metrics. The daemon keeps their data and their tokens, and a child of it serves HTTP.
 * docs/guide/dashboard.md and docs/reference/metrics.md describe them. */
#include <errno.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "base/io/settings_file.h"
#include "base/text.h"
#include "daemon/dashboard/api.h"
#include "daemon/dashboard/gate_reports.h"
#include "daemon/dashboard/state.h"
#include "http/host_port.h"
#include "http/server/origin.h"
#include "http/server/tls.h"
#include "protocol/fields.h"

enum {
    LONGEST_TOKEN_FILE = 4096,
};

static int read_token(const char *path, struct token *token, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = settings_file_read(&text, "--metrics-token", path, LONGEST_TOKEN_FILE, error);

    if (r < 0)
        return r;

    CLEANUP(freep) char *line = memory_copy_n(buffer_text(&text), strcspn(buffer_text(&text), "\n"));
    struct token read;

    if (!token_read(&read, line))
        return error_set(error, -EINVAL,
                         "the first line of --metrics-token %s must be %d to %d visible ASCII characters",
                         path, TOKEN_MIN_LENGTH, TOKEN_MAX_LENGTH);
    *token = read;
    return 0;
}

/* A browser cannot open a wildcard address such as 0.0.0.0, so this puts loopback in its place. */
static char *reachable_url(const struct listener_process *listener)
{
    static const char *const wildcards[][2] = {{"0.0.0.0", "127.0.0.1"}, {"::", "::1"}};
    struct host_port address = listener->address;

    for (size_t i = 0; i < ARRAY_SIZE(wildcards); i++) {
        if (text_equal(address.host, wildcards[i][0]))
            memcpy(address.host, wildcards[i][1], strlen(wildcards[i][1]) + 1);
    }

    CLEANUP(freep) char *authority = host_port_format(&address);

    return memory_format("%s://%s", listener->options->tls_cert ? "https" : "http", authority);
}

/* Checks the options of the listener, and gives its address. */
static int configure(const struct dashboard_options *given, struct host_port *address, struct error *error)
{
    const char *listen = given->listen;
    bool is_port = strlen(listen) <= strlen("65535") && !listen[strspn(listen, "0123456789")];
    CLEANUP(freep) char *text = memory_format("%s%s", is_port ? "127.0.0.1:" : "", listen);

    if (!given->tls_cert != !given->tls_key)
        return error_set(error, -EINVAL, "give both --tls-cert and --tls-key, or neither");
    if (!host_port_parse(text, address) || address->port < 0)
        return error_set(error, -EINVAL, "%s takes PORT or HOST:PORT, such as 9470 or [::1]:9470, not \"%s\"",
                         given->flag, listen);
    if (origin_check_lists(&(struct http_server_options){.hosts = given->hosts}, error) < 0)
        return error_set(error, -EINVAL, "--allow-hosts: %s", error->text);
    return 0;
}

static int check_options(const struct daemon_options *options, struct error *error)
{
    const struct dashboard_options *given = &options->dashboard;

    if (given->listen)
        return configure(given, &(struct host_port){0}, error);
    if (given->metrics_token_path)
        return error_set(error, -EINVAL, "--metrics-token needs %s", given->flag);
    if (given->hosts || given->tls_cert || given->tls_key)
        return error_set(error, -EINVAL, "--allow-hosts, --tls-cert and --tls-key need %s", given->flag);
    return 0;
}

static int begin_serving(struct dashboard_state *state, struct error *error)
{
    const char *token_path = state->options.metrics_token_path;
    int r = token_path ? read_token(token_path, &state->metrics_token, error) : 0;

    return r ?: listener_process_start(&state->listener, error);
}

/* For the host's daemon, which enforces for everyone and so must run without its dashboard. */
static void try_serving(struct services *services)
{
    struct dashboard_state *state = dashboard_of(&services->daemon);
    struct error error;
    int r = state && !state->listener.socket ? begin_serving(state, &error) : 0;

    if (r < 0)
        listener_process_fail(&state->listener, r, &error);
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct daemon *daemon = &services->daemon;
    struct host_port address = {0};
    int r = options->dashboard.listen ? configure(&options->dashboard, &address, error) : 0;

    if (r < 0 || !options->dashboard.listen)
        return r;

    struct dashboard_state *state = memory_new(1, sizeof(*state));

    FEATURE_DATA(daemon, dashboard_feature) = state;
    services->is_watched = true;
    services->binds_low_port = address.port > 0 && address.port < IPPORT_RESERVED;
    state->daemon = daemon;
    state->options = options->dashboard;
    state->started = clock_wall();
    TAILQ_INIT(&state->past_requests);
    auth_init(&state->auth);
    recent_calls_init(&state->recent, daemon);
    denials_init(&state->denials);
    listener_process_init(&state->listener, daemon->base, &state->options, &address, &api_handlers, state);
    if (daemon->is_private)
        return begin_serving(state, error);
    try_serving(services);
    return 0;
}

static int check_files(const struct daemon_options *options, struct error *error)
{
    const struct dashboard_options *given = &options->dashboard;
    int r = given->metrics_token_path ? read_token(given->metrics_token_path, &(struct token){0}, error) : 0;
    struct ssl_ctx_st *tls = NULL;

    if (r == 0 && given->tls_cert)
        r = tls_open(given->tls_cert, given->tls_key, &tls, error);
    tls_free(tls);
    return r < 0 ? error_set(error, r, "%s; the daemon would start without its dashboard", error->text) : 0;
}

static void stop(struct services *services)
{
    struct dashboard_state *state = TAKE(FEATURE_DATA(&services->daemon, dashboard_feature));

    if (!state)
        return;
    services->is_watched = false;
    listener_process_release(&state->listener);
    auth_release(&state->auth);
    recent_calls_release(&state->recent);
    tool_table_release(&state->tools);
    denials_release(&state->denials);
    metrics_release(&state->metrics);
    free(state);
}

static void note_call_start(struct dashboard_state *state, const struct session *session, const cJSON *record)
{
    /* Only the record of a client that has a number names a grant. */
    const struct tool_entry *tool =
        tool_table_find(&state->tools, session, fields_text(record, "grant"), fields_text(record, "tool"));
    struct recent_call *entry = recent_calls_start(&state->recent, session, record);
    bool observed = entry->observed;

    gate_report_apply_tool(entry, session, tool);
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
        recent_calls_add_record(&state->recent, session, record);
        metrics_count_record(&state->metrics, record);
    }
}

static void on_session_freeing(struct session *session)
{
    if (dashboard_of(session->daemon))
        tool_table_forget(&dashboard_of(session->daemon)->tools, session);
}

static void on_events_lost(struct daemon *daemon, uint64_t count)
{
    (void)count;
    if (dashboard_of(daemon))
        dashboard_of(daemon)->recent.processes.missed_at = clock_monotonic();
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
    if (!state->listener.socket)
        return error_set(error, -ENOTCONN, "%s", state->listener.fault.text);

    struct rights rights = {connection->credentials.uid, connection->is_approver,
                            request->message->dashboard.control};
    int r = auth_issue(&state->auth, rights, clock_monotonic(), &login, error);

    if (!login)
        return r;

    CLEANUP(freep) char *url = reachable_url(&state->listener);
    CLEANUP(freep) char *link = memory_format("%s/#ticket=%s", url, (const char *)login->ticket.bytes);

    SEND(connection, OP_DONE,
         .done = {.link = link,
                  .url = url,
                  .token = (const char *)login->token.bytes,
                  .control = rights.may_control});
    return 0;
}

struct feature dashboard_feature = {
    .events.session_freeing = on_session_freeing,
    .events.events_lost = on_events_lost,
    .requests[OP_TOOL] = on_tool,
    .requests[OP_QUEUED] = gate_report_queued,
    .requests[OP_TOLD] = gate_report_told,
    .requests[OP_DASHBOARD] = on_dashboard,
    .check_options = check_options,
    .check_files = check_files,
    .start = start,
    .reload_requested = try_serving,
    .stop_listening = stop,
    .record_written = on_record_written,
    .hold_repeated = gate_report_held,
    .latency_reported = on_latency_reported,
};
