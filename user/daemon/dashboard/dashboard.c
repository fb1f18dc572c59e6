#include "daemon/dashboard/dashboard.h"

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
    REQUEST_TIMEOUT = 10000,
    LONGEST_TOKEN_FILE = 4096,
};

static struct dashboard *whole(struct subscriber *subscriber)
{
    return (struct dashboard *)subscriber;
}

struct dashboard_state *dashboard_of(const struct daemon *daemon)
{
    return whole(daemon->subscriber)->state;
}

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

/* No browser goes to the address that stands for all. */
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

static int start(struct subscriber *subscriber, struct daemon *daemon, struct error *error)
{
    struct dashboard *dashboard = whole(subscriber);
    struct dashboard_state *state = dashboard->state = memory_new(1, sizeof(*state));
    const char *token_path = dashboard->metrics_token_path;

    state->daemon = daemon;
    state->options = &dashboard->options;
    auth_init(&state->auth);
    history_init(&state->history, daemon);
    denials_init(&state->denials);

    int r = token_path ? read_token(token_path, &state->metrics_token, error) : 0;

    r = r ?: http_server_open(state->options, &state->server, error);
    if (r < 0)
        return r;
    state->url = reachable_url(http_server_url(state->server));
    http_server_start(state->server, daemon->base, &routes_handlers, state);
    log_notice("the dashboard and /metrics are at %s; `forkfence dashboard` prints a link",
               http_server_url(state->server));
    if (!http_server_is_loopback(state->server) && !state->options->tls_cert)
        log_notice("%s is open to other machines without TLS, so its tokens cross the network in the clear",
                   state->options->listen);
    return 0;
}

static void stop(struct subscriber *subscriber)
{
    struct dashboard_state *state = TAKE(whole(subscriber)->state);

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

static void hear_record(struct subscriber *subscriber, const struct session *session, const cJSON *record)
{
    struct dashboard_state *state = whole(subscriber)->state;
    const char *event = fields_text(record, "event");

    if (text_equal(event, "call.start")) {
        const struct tool_entry *tool_entry =
            tool_table_find(&state->tools, session, fields_text(record, "tool"));
        bool observed =
            history_start(&state->history, session, record, tool_entry ? tool_entry->risk : NULL)->observed;

        metrics_count_call(&state->metrics, record, tool_entry && tool_entry->listed, observed);
        if (text_equal(fields_text(record, "decision"), "deny"))
            denials_count(&state->denials, session, record, observed);
        return;
    }
    history_hear(&state->history, session, record);
    metrics_count_record(&state->metrics, record);
}

static void forget(struct subscriber *subscriber, const struct session *session)
{
    tool_table_forget(&whole(subscriber)->state->tools, session);
}

static void hear_gate(struct subscriber *subscriber, const struct session *session, const cJSON *message)
{
    struct dashboard_state *state = whole(subscriber)->state;

    if (text_equal(fields_text(message, "op"), "tool"))
        tool_table_hear(&state->tools, session, message);
    else
        metrics_count_latency(&state->metrics, fields_integer(message, "latency_us", 0));
}

static int invite(struct subscriber *subscriber, const struct connection *connection, cJSON *answer,
                  struct error *error)
{
    struct dashboard_state *state = whole(subscriber)->state;
    const struct login *login = NULL;
    int r = auth_issue(&state->auth, connection->credentials.uid, connection->is_approver, clock_monotonic(),
                       &login, error);

    if (!login)
        return r;

    CLEANUP(freep) char *link = memory_format("%s/#ticket=%s", state->url, (const char *)login->ticket.bytes);

    fields_add_text(answer, "link", link);
    fields_add_text(answer, "url", state->url);
    fields_add_text(answer, "token", (const char *)login->token.bytes);
    return 0;
}

int dashboard_configure(struct dashboard *dashboard, const char *flag, struct subscriber **subscriber,
                        struct error *error)
{
    struct http_server_options *options = &dashboard->options;
    const char *listen = options->listen;
    struct host_port host_port;

    *subscriber = NULL;
    if (!listen && dashboard->metrics_token_path)
        return error_set(error, -EINVAL, "--metrics-token needs %s", flag);
    if (!listen && (options->hosts || options->tls_cert || options->tls_key))
        return error_set(error, -EINVAL, "--allow-hosts, --tls-cert and --tls-key need %s", flag);
    if (!listen)
        return 0;
    if (!options->tls_cert != !options->tls_key)
        return error_set(error, -EINVAL, "give both --tls-cert and --tls-key, or neither");
    if (strlen(listen) <= strlen("65535") && !listen[strspn(listen, "0123456789")]) {
        (void)snprintf(dashboard->loopback, sizeof(dashboard->loopback), "127.0.0.1:%s", listen);
        options->listen = dashboard->loopback;
    }
    if (!host_port_parse(options->listen, &host_port) || host_port.port < 0)
        return error_set(error, -EINVAL, "%s takes PORT or HOST:PORT, such as 9470 or [::1]:9470, not \"%s\"",
                         flag, listen);
    options->max_body = MAX_BODY;
    options->max_connections = MAX_CONNECTIONS;
    options->request_timeout = REQUEST_TIMEOUT;
    dashboard->subscriber = (struct subscriber){start, stop, hear_record, hear_gate, forget, invite};
    *subscriber = &dashboard->subscriber;
    return origin_check_lists(options, error);
}
