/* The bound on what all of a server's clients together have yet to read. A response stays in memory after its
 * exchange has ended, so the count is kept on the connections. */
#include "base/clock.h"
#include "http/server/connection.h"

enum {
    STALL_TIMEOUT_MS = 2000,
    STALL_INTERVAL_MS = 100,
};

static size_t unsent_by(const struct http_connection *connection)
{
    return evbuffer_get_length(bufferevent_get_output(connection->socket));
}

static bool is_over_limit(const struct http_server *server)
{
    return server->unsent > HTTP_SERVER_MAX_UNSENT_BYTES;
}

static void check_later(struct http_server *server)
{
    if (is_over_limit(server) && !evtimer_pending(server->stall_timer, NULL))
        evtimer_add(server->stall_timer, CLOCK_DELAY(STALL_INTERVAL_MS));
}

static void on_output_changed(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct http_connection *connection = context;

    (void)output;
    connection->server->unsent += change->n_added;
    connection->server->unsent -= change->n_deleted;
    if (change->n_deleted || !change->orig_size)
        connection->stalled_since = clock_monotonic();
    check_later(connection->server);
}

void unsent_track(struct http_connection *connection)
{
    if (!evbuffer_add_cb(bufferevent_get_output(connection->socket), on_output_changed, connection))
        memory_exhausted();
}

void unsent_untrack(struct http_connection *connection)
{
    evbuffer_remove_cb(bufferevent_get_output(connection->socket), on_output_changed, connection);
    connection->server->unsent -= unsent_by(connection);
}

static struct http_connection *find_longest_stalled(const struct http_server *server)
{
    struct http_connection *longest = NULL;
    struct http_connection *connection;

    TAILQ_FOREACH(connection, &server->connections, entry) {
        if (unsent_by(connection) && (!longest || connection->stalled_since < longest->stalled_since))
            longest = connection;
    }
    return longest;
}

void unsent_close_stalled(struct http_server *server)
{
    while (is_over_limit(server)) {
        struct http_connection *connection = find_longest_stalled(server);

        if (clock_monotonic() - connection->stalled_since < STALL_TIMEOUT_MS)
            break;
        log_notice(
            "disconnected a client that stopped reading with %zu bytes to go: over %d MiB of responses "
            "were unread",
            unsent_by(connection), HTTP_SERVER_MAX_UNSENT_BYTES >> 20);
        http_connection_free(connection);
    }
    check_later(server);
}

bool http_server_is_backed_up(const struct http_server *server, uint64_t group)
{
    const struct http_connection *connection;

    if (!is_over_limit(server))
        return false;
    TAILQ_FOREACH(connection, &server->connections, entry) {
        if (connection->group == group && unsent_by(connection))
            return true;
    }
    return false;
}
