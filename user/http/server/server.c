#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "http/host_port.h"
#include "http/server/connection.h"
#include "http/server/tls.h"

enum {
    ACCEPT_PAUSE = 100,
    ACCEPTS_PER_TURN = 32,
    NOTICE_INTERVAL = 60000,
    LEAST_IDLE = 1000, /* before a connection must give way to a new one */
};

int site_open(const struct site_options *options, struct site **result, struct error *error)
{
    struct endpoint endpoint;

    if (!endpoint_parse(options->listen, &endpoint) || endpoint.port < 0)
        return error_set(error, -EINVAL, "\"%s\" is not HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080",
                         options->listen);

    struct site *site = memory_new(1, sizeof(*site));

    *site = (struct site){.options = options, .fd = -1};
    TAILQ_INIT(&site->connections);

    int r = options->tls_cert ? tls_open(options->tls_cert, options->tls_key, &site->tls, error) : 0;

    if (r == 0)
        r = site->fd = endpoint_listen(&endpoint, &site->loopback, error);
    if (r < 0) {
        site_free(site);
        return r;
    }

    bool v6 = strchr(endpoint.host, ':');

    site->url = memory_format("%s://%s%s%s:%d", site->tls ? "https" : "http", v6 ? "[" : "", endpoint.host,
                              v6 ? "]" : "", endpoint.port);
    *result = site;
    return 0;
}

/* Or strangers, who need no token for that, could take every place by sending nothing or half a head. */
static bool close_longest_idle(struct site *site)
{
    struct connection *connection;

    TAILQ_FOREACH(connection, &site->connections, entry) {
        if (connection->state <= CONNECTION_HEAD && !connection->surplus)
            break;
    }
    if (!connection || clock_monotonic() - connection->waiting_since < LEAST_IDLE)
        return false;
    connection_free(connection);
    return true;
}

/* Waiting for it to time out would keep a health check in the kernel's backlog, behind all who came earlier.
 */
static void close_oldest_surplus(struct site *site)
{
    struct connection *connection = TAILQ_FIRST(&site->connections);

    while (!connection->surplus)
        connection = TAILQ_NEXT(connection, entry);
    connection_free(connection);
}

static void add_connection(struct site *site, int fd)
{
    bool is_full = site->connection_count - site->surplus_count >= site->options->max_connections;
    bool surplus = is_full && !close_longest_idle(site);

    if (surplus && site->surplus_count >= SITE_MAX_SURPLUS)
        close_oldest_surplus(site);
    connection_new(site, fd, surplus);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    event_add(((struct site *)context)->acceptor, NULL);
}

/* Whether to go on. What is not accepted waits in the kernel's backlog. */
static bool accept_one(struct site *site)
{
    int fd = accept4(site->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool starved = fd < 0 && (errno == EMFILE || errno == ENFILE);

    /* The descriptor of a closed connection is free at the next turn of the loop. */
    if (starved && close_longest_idle(site))
        return false;
    if (starved && clock_monotonic() >= site->quiet_until) {
        log_notice("cannot accept connections, so they wait: %s", strerror(errno));
        site->quiet_until = clock_monotonic() + NOTICE_INTERVAL;
    }
    if (fd >= 0) {
        add_connection(site, fd);
    } else if (starved || (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)) {
        event_del(site->acceptor);
        evtimer_add(site->retry, CLOCK_DELAY(ACCEPT_PAUSE));
    }
    return fd >= 0;
}

static void on_acceptable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(context); i++)
        ;
}

void site_start(struct site *site, struct event_base *base, const struct site_handlers *handlers,
                void *context)
{
    site->base = base;
    site->handlers = handlers;
    site->context = context;
    site->acceptor = event_new(base, site->fd, EV_READ | EV_PERSIST, on_acceptable, site);
    site->retry = evtimer_new(base, on_retry, site);
    site->stall_timer = evtimer_new(base, unsent_close_stalled, site);
    event_add(site->acceptor, NULL);
}

void site_free(struct site *site)
{
    if (!site)
        return;
    TAILQ_FOREACH_SAFE(connection, &site->connections, entry)
        connection_free(connection);
    if (site->base) {
        event_free(site->acceptor);
        event_free(site->retry);
        event_free(site->stall_timer);
    }
    closep(&site->fd);
    tls_free(site->tls);
    free(site->url);
    free(site);
}

bool site_is_loopback(const struct site *site)
{
    return site->loopback;
}

const char *site_url(const struct site *site)
{
    return site->url;
}

void site_wind_down(struct site *site)
{
    site->winding_down = true;
}

bool site_is_flushed(const struct site *site)
{
    const struct connection *connection;

    TAILQ_FOREACH(connection, &site->connections, entry) {
        if (connection->state == CONNECTION_FLUSHING)
            return false;
    }
    return true;
}
