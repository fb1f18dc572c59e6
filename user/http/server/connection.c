#include "http/server/connection.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/units.h"
#include "http/server/tls.h"

enum {
    MAX_UNREAD_BYTES = 64 << 10,
    MAX_SINGLE_WRITE_BYTES = 256 << 10,
    KEEP_ALIVE_MS = 75000, /* longer than load balancers keep an idle connection */
    SHORT_TIMEOUT_MS = 2000,
};

static void wait_for(struct http_connection *connection, int64_t timeout_ms)
{
    evtimer_add(connection->timer, CLOCK_DELAY(timeout_ms));
}

static void await_head(struct http_connection *connection, int64_t timeout_ms)
{
    connection->waiting_since = clock_monotonic();
    TAILQ_REMOVE(&connection->server->connections, connection, entry);
    TAILQ_INSERT_TAIL(&connection->server->connections, connection, entry);
    wait_for(connection, timeout_ms);
}

void http_connection_free(struct http_connection *connection)
{
    struct exchange *exchange = connection->exchange;
    bool served = connection->state == CONNECTION_SERVED;

    TAILQ_REMOVE(&connection->server->connections, connection, entry);
    connection->server->connection_count--;
    connection->server->surplus_count -= connection->surplus;
    unsent_untrack(connection);
    bufferevent_free(connection->socket);
    event_free(connection->timer);
    http1_parser_free(connection->parser);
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
    struct http_connection *connection = context;
    struct evbuffer *input = bufferevent_get_input(socket);

    if (connection->state == CONNECTION_IDLE && evbuffer_get_length(input) && !connection->surplus)
        await_head(connection, connection->server->options->request_timeout);
    if (connection->state <= CONNECTION_BODY)
        request_parser_read(connection);
    if (!connection->keep_alive && connection->state >= CONNECTION_SERVED)
        evbuffer_drain(input, evbuffer_get_length(input));
    /* libevent would call this again and again while the buffer is full. */
    if (evbuffer_get_length(input) >= MAX_UNREAD_BYTES)
        bufferevent_disable(socket, EV_READ);
}

/* A response has been sent whole. Waits for the next request, or begins to close the connection. */
static void after_response(struct http_connection *connection)
{
    struct bufferevent *socket = connection->socket;

    if (connection->keep_alive) {
        connection->state = CONNECTION_IDLE;
        await_head(connection, KEEP_ALIVE_MS);
    } else {
        connection->state = CONNECTION_LINGERING;
        if (connection->server->tls)
            tls_shut_down(socket);
        (void)shutdown(bufferevent_getfd(socket), SHUT_WR);
        wait_for(connection, SHORT_TIMEOUT_MS);
    }
    if (!(bufferevent_get_enabled(socket) & EV_READ))
        bufferevent_enable(socket, EV_READ);
    if (evbuffer_get_length(bufferevent_get_input(socket)))
        bufferevent_trigger(socket, EV_READ, BEV_TRIG_DEFER_CALLBACKS);
}

void http_connection_finish(struct http_connection *connection)
{
    connection->exchange = NULL;
    connection->state = CONNECTION_FLUSHING;
    evtimer_del(connection->timer);
    if (!evbuffer_get_length(bufferevent_get_output(connection->socket)))
        after_response(connection);
}

static void on_written(struct bufferevent *socket, void *context)
{
    struct http_connection *connection = context;

    if (evbuffer_get_length(bufferevent_get_output(socket)))
        return;
    if (connection->state == CONNECTION_FLUSHING)
        after_response(connection);
    else if (connection->state == CONNECTION_SERVED && connection->exchange->changed)
        connection->exchange->changed(connection->exchange->owner);
}

static void on_event(struct bufferevent *socket, short what, void *context)
{
    (void)socket;
    if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR | BEV_EVENT_TIMEOUT))
        http_connection_free(context);
}

static void time_out(struct http_connection *connection)
{
    CLEANUP(buffer_release) struct buffer limit = {0};

    if (!connection->exchange) {
        http_connection_free(connection);
        return;
    }
    units_format_duration((uint64_t)connection->server->options->request_timeout, &limit);
    exchange_refuse(connection->exchange, STATUS_TIMEOUT,
                    "the request did not arrive whole within %s (--request-timeout)", limit.data);
}

DEFINE_CALLBACK(on_timer, time_out)

void http_connection_new(struct http_server *server, int fd, bool surplus)
{
    struct http_connection *connection = memory_new(1, sizeof(*connection));
    int64_t timeout_ms = server->options->request_timeout;
    struct bufferevent *socket = server->tls
                                     ? tls_accept(server->tls, server->base, fd)
                                     : bufferevent_socket_new(server->base, fd, BEV_OPT_CLOSE_ON_FREE);

    if (!socket)
        memory_exhausted();
    *connection = (struct http_connection){
        .server = server,
        .socket = socket,
        .timer = timer_new(server->base, on_timer, connection),
        .surplus = surplus,
    };
    server->connection_count++;
    server->surplus_count += surplus;
    unsent_track(connection);
    TAILQ_INSERT_TAIL(&server->connections, connection, entry);
    await_head(connection, surplus ? MIN(timeout_ms, SHORT_TIMEOUT_MS) : timeout_ms);
    bufferevent_setcb(socket, on_read, on_written, on_event, connection);
    bufferevent_set_timeouts(socket, NULL, CLOCK_DELAY(timeout_ms));
    bufferevent_set_max_single_write(socket, MAX_SINGLE_WRITE_BYTES);
    bufferevent_enable(socket, EV_READ);
}
