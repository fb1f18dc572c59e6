#include "http/server/connection.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "http/server/tls.h"
#include "policy/units.h"

enum {
    MAX_UNREAD = 64 << 10,
    MAX_SINGLE_WRITE = 256 << 10,
    KEEP_ALIVE = 75000, /* longer than load balancers keep theirs */
    SHORT_PATIENCE = 2000,
};

static void wait_for(struct connection *connection, int64_t patience)
{
    evtimer_add(connection->timer, CLOCK_DELAY(patience));
}

static void await_head(struct connection *connection, int64_t patience)
{
    connection->waiting_since = clock_monotonic();
    TAILQ_REMOVE(&connection->site->connections, connection, entry);
    TAILQ_INSERT_TAIL(&connection->site->connections, connection, entry);
    wait_for(connection, patience);
}

void connection_free(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    bool served = connection->state == CONNECTION_SERVED;

    TAILQ_REMOVE(&connection->site->connections, connection, entry);
    connection->site->connection_count--;
    connection->site->surplus_count -= connection->surplus;
    unsent_untrack(connection);
    bufferevent_free(connection->socket);
    event_free(connection->timer);
    free(connection);
    if (!exchange)
        return;
    exchange->connection = NULL;
    exchange->gone = true;
    if (!served)
        exchange_end(exchange);
    else if (exchange->changed)
        exchange->changed(exchange->owner);
}

static void on_read(struct bufferevent *socket, void *context)
{
    struct connection *connection = context;
    struct evbuffer *input = bufferevent_get_input(socket);

    if (connection->state == CONNECTION_IDLE && evbuffer_get_length(input) && !connection->surplus)
        await_head(connection, connection->site->options->request_timeout);
    if (connection->state <= CONNECTION_BODY)
        arrival_read(connection);
    if (!connection->keep_alive && connection->state >= CONNECTION_SERVED)
        evbuffer_drain(input, evbuffer_get_length(input));
    /* libevent would call this again and again while the buffer is full. */
    if (evbuffer_get_length(input) >= MAX_UNREAD)
        bufferevent_disable(socket, EV_READ);
}

static void go_on(struct connection *connection)
{
    struct bufferevent *socket = connection->socket;

    if (connection->keep_alive) {
        connection->state = CONNECTION_IDLE;
        await_head(connection, KEEP_ALIVE);
    } else {
        connection->state = CONNECTION_LINGERING;
        if (connection->site->tls)
            tls_say_goodbye(socket);
        (void)shutdown(bufferevent_getfd(socket), SHUT_WR);
        wait_for(connection, SHORT_PATIENCE);
    }
    if (!(bufferevent_get_enabled(socket) & EV_READ))
        bufferevent_enable(socket, EV_READ);
    if (evbuffer_get_length(bufferevent_get_input(socket)))
        bufferevent_trigger(socket, EV_READ, BEV_TRIG_DEFER_CALLBACKS);
}

void connection_finish(struct connection *connection)
{
    connection->exchange = NULL;
    connection->state = CONNECTION_FLUSHING;
    evtimer_del(connection->timer);
    if (!evbuffer_get_length(bufferevent_get_output(connection->socket)))
        go_on(connection);
}

static void on_written(struct bufferevent *socket, void *context)
{
    struct connection *connection = context;

    if (evbuffer_get_length(bufferevent_get_output(socket)))
        return;
    if (connection->state == CONNECTION_FLUSHING)
        go_on(connection);
    else if (connection->state == CONNECTION_SERVED && connection->exchange->changed)
        connection->exchange->changed(connection->exchange->owner);
}

static void on_event(struct bufferevent *socket, short what, void *context)
{
    (void)socket;
    if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR | BEV_EVENT_TIMEOUT))
        connection_free(context);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    CLEANUP(buffer_release) struct buffer limit = {0};
    struct connection *connection = context;

    (void)fd, (void)what;
    if (!connection->exchange) {
        connection_free(connection);
        return;
    }
    units_format_duration((uint64_t)connection->site->options->request_timeout, &limit);
    exchange_refuse(connection->exchange, STATUS_TIMEOUT,
                    "the request did not arrive whole within %s (--request-timeout)", limit.data);
}

void connection_new(struct site *site, int fd, bool surplus)
{
    struct connection *connection = memory_new(1, sizeof(*connection));
    int64_t patience = site->options->request_timeout;
    struct bufferevent *socket = site->tls ? tls_accept(site->tls, site->base, fd)
                                           : bufferevent_socket_new(site->base, fd, BEV_OPT_CLOSE_ON_FREE);

    if (!socket)
        memory_exhausted();
    *connection = (struct connection){
        .site = site,
        .socket = socket,
        .timer = evtimer_new(site->base, on_timer, connection),
        .surplus = surplus,
    };
    site->connection_count++;
    site->surplus_count += surplus;
    unsent_track(connection);
    TAILQ_INSERT_TAIL(&site->connections, connection, entry);
    await_head(connection, surplus ? MIN(patience, SHORT_PATIENCE) : patience);
    bufferevent_setcb(socket, on_read, on_written, on_event, connection);
    bufferevent_set_timeouts(socket, NULL, CLOCK_DELAY(patience));
    bufferevent_set_max_single_write(socket, MAX_SINGLE_WRITE);
    bufferevent_enable(socket, EV_READ);
}
