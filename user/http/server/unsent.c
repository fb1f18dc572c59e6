/* The bound on what all of a site's clients together have yet to read. A response stays in memory after its
 * exchange has ended, so the count is kept on the connections. */
#include "base/clock.h"
#include "http/server/connection.h"

enum {
    STALL_TIMEOUT_MS = 2000,
    STALL_INTERVAL_MS = 100,
};

static size_t unsent_by(const struct connection *connection)
{
    return evbuffer_get_length(bufferevent_get_output(connection->socket));
}

static bool is_over(const struct site *site)
{
    return site->unsent > SITE_MAX_UNSENT_BYTES;
}

static void check_later(struct site *site)
{
    if (is_over(site) && !evtimer_pending(site->stall_timer, NULL))
        evtimer_add(site->stall_timer, CLOCK_DELAY(STALL_INTERVAL_MS));
}

static void on_output_changed(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct connection *connection = context;

    (void)output;
    connection->site->unsent += change->n_added;
    connection->site->unsent -= change->n_deleted;
    if (change->n_deleted || !change->orig_size)
        connection->stalled_since = clock_monotonic();
    check_later(connection->site);
}

void unsent_track(struct connection *connection)
{
    if (!evbuffer_add_cb(bufferevent_get_output(connection->socket), on_output_changed, connection))
        memory_exhausted();
}

void unsent_untrack(struct connection *connection)
{
    evbuffer_remove_cb(bufferevent_get_output(connection->socket), on_output_changed, connection);
    connection->site->unsent -= unsent_by(connection);
}

static struct connection *find_longest_stalled(const struct site *site)
{
    struct connection *longest = NULL;
    struct connection *connection;

    TAILQ_FOREACH(connection, &site->connections, entry) {
        if (unsent_by(connection) && (!longest || connection->stalled_since < longest->stalled_since))
            longest = connection;
    }
    return longest;
}

void unsent_close_stalled(evutil_socket_t fd, short what, void *context)
{
    struct site *site = context;

    (void)fd, (void)what;
    while (is_over(site)) {
        struct connection *connection = find_longest_stalled(site);

        if (clock_monotonic() - connection->stalled_since < STALL_TIMEOUT_MS)
            break;
        log_notice(
            "disconnected a client that stopped reading with %zu bytes to go: over %d MiB of responses "
            "were unread",
            unsent_by(connection), SITE_MAX_UNSENT_BYTES >> 20);
        connection_free(connection);
    }
    check_later(site);
}

bool site_is_backed_up(const struct site *site, uint64_t group)
{
    const struct connection *connection;

    if (!is_over(site))
        return false;
    TAILQ_FOREACH(connection, &site->connections, entry) {
        if (connection->group == group && unsent_by(connection))
            return true;
    }
    return false;
}
