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

static struct dashboard *whole(struct onlooker *onlooker)
{
    return (struct dashboard *)onlooker;
}

struct board *board_of(const struct daemon *daemon)
{
    return whole(daemon->onlooker)->state;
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

static int start(struct onlooker *onlooker, struct daemon *daemon, struct error *error)
{
    struct dashboard *dashboard = whole(onlooker);
    struct board *board = dashboard->state = memory_new(1, sizeof(*board));
    const char *token_path = dashboard->metrics_token_path;

    board->daemon = daemon;
    board->options = &dashboard->options;
    passes_init(&board->passes);
    history_init(&board->history, daemon);
    denials_init(&board->denials);

    int r = token_path ? read_token(token_path, &board->metrics_token, error) : 0;

    r = r ?: http_server_open(board->options, &board->server, error);
    if (r < 0)
        return r;
    board->url = reachable_url(http_server_url(board->server));
    http_server_start(board->server, daemon->base, &routes_handlers, board);
    log_notice("the dashboard and /metrics are at %s; `forkfence dashboard` prints a link",
               http_server_url(board->server));
    if (!http_server_is_loopback(board->server) && !board->options->tls_cert)
        log_notice("%s is open to other machines without TLS, so its tokens cross the network in the clear",
                   board->options->listen);
    return 0;
}

static void stop(struct onlooker *onlooker)
{
    struct board *board = TAKE(whole(onlooker)->state);

    for (size_t i = 0; i < board->waiting_count; i++)
        exchange_end(board->waiting[i].exchange);
    http_server_free(board->server);
    passes_release(&board->passes);
    history_release(&board->history);
    catalogue_release(&board->catalogue);
    denials_release(&board->denials);
    metrics_release(&board->metrics);
    free(board->url);
    free(board);
}

static void hear_record(struct onlooker *onlooker, const struct session *session, const cJSON *record)
{
    struct board *board = whole(onlooker)->state;
    const char *event = fields_text(record, "event");

    if (text_equal(event, "call.start")) {
        const struct card *card = catalogue_find(&board->catalogue, session, fields_text(record, "tool"));
        bool observed = history_start(&board->history, session, record, card ? card->risk : NULL)->observed;

        metrics_count_call(&board->metrics, record, card && card->listed, observed);
        if (text_equal(fields_text(record, "decision"), "deny"))
            denials_count(&board->denials, session, record, observed);
        return;
    }
    history_hear(&board->history, session, record);
    metrics_count_record(&board->metrics, record);
}

static void forget(struct onlooker *onlooker, const struct session *session)
{
    catalogue_forget(&whole(onlooker)->state->catalogue, session);
}

static void hear_gate(struct onlooker *onlooker, const struct session *session, const cJSON *message)
{
    struct board *board = whole(onlooker)->state;

    if (text_equal(fields_text(message, "op"), "tool"))
        catalogue_hear(&board->catalogue, session, message);
    else
        metrics_count_latency(&board->metrics, fields_integer(message, "latency_us", 0));
}

static int invite(struct onlooker *onlooker, const struct peer *peer, cJSON *answer, struct error *error)
{
    struct board *board = whole(onlooker)->state;
    const struct pass *pass = NULL;
    int r =
        passes_issue(&board->passes, peer->caller.uid, peer->is_approver, clock_monotonic(), &pass, error);

    if (!pass)
        return r;

    CLEANUP(freep) char *link = memory_format("%s/#ticket=%s", board->url, (const char *)pass->ticket.bytes);

    fields_add_text(answer, "link", link);
    fields_add_text(answer, "url", board->url);
    fields_add_text(answer, "token", (const char *)pass->token.bytes);
    return 0;
}

int dashboard_configure(struct dashboard *dashboard, const char *flag, struct onlooker **onlooker,
                        struct error *error)
{
    struct http_server_options *options = &dashboard->options;
    const char *listen = options->listen;
    struct host_port host_port;

    *onlooker = NULL;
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
    dashboard->onlooker = (struct onlooker){start, stop, hear_record, hear_gate, forget, invite};
    *onlooker = &dashboard->onlooker;
    return origin_check_lists(options, error);
}
