#include "transport/stdio/server_stdin.h"

#include <poll.h>

#include "base/clock.h"
#include "base/proc/idle.h"

enum {
    PROBE_INTERVAL = 2,
    LAUNCH_TIMEOUT_MS = 1000,
};

static bool is_delivered(void *context)
{
    const struct feed *feed = context;

    return writer_is_read(&feed->writer);
}

static void on_ready(void *context, int64_t number, const cJSON *answer)
{
    struct feed *feed = context;

    (void)number;
    (void)answer;
    if (feed->state != FEED_READY)
        pacer_watch(&feed->session->calls, feed->session->child.pid, is_delivered, feed);
    feed->state = FEED_READY;
    if (feed->held.length)
        writer_write(&feed->writer, feed->held.data, feed->held.length);
    buffer_release(&feed->held);
    session_wake(feed->session);
}

void feed_set_ready(struct feed *feed)
{
    if (!feed_is_starting(feed))
        return;
    feed->state = FEED_ASKING;
    evtimer_del(feed->timer);
    link_ask(feed->session->calls.link, fields_new("ready"), on_ready, feed);
}

/* A filter such as `cat` may read the first byte while its shell is still starting the rest of a pipeline. */
static bool is_launching(struct feed *feed)
{
    struct idle_watch watch;

    feed->first_read_ms = feed->first_read_ms ?: clock_monotonic();
    idle_watch_init(&watch, feed->session->child.pid);
    return watch.count > 1 && clock_monotonic() - feed->first_read_ms < LAUNCH_TIMEOUT_MS &&
           !idle_watch_is_idle(&watch);
}

/* No event tells a writer that a pipe has become empty. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct feed *feed = context;

    (void)fd;
    (void)what;
    if (writer_is_read(&feed->writer) && !is_launching(feed))
        feed_set_ready(feed);
    else
        evtimer_add(feed->timer, CLOCK_DELAY(PROBE_INTERVAL));
}

int feed_init(struct feed *feed, struct session *session, int fd)
{
    *feed = (struct feed){.session = session, .timer = evtimer_new(session->base, on_timer, feed)};
    session->grace.input = &feed->writer;
    return writer_init(&feed->writer, session->base, fd);
}

void feed_release(struct feed *feed)
{
    if (feed->session)
        pacer_release(&feed->session->calls.pacer);
    writer_close(&feed->writer);
    buffer_release(&feed->held);
    if (feed->timer)
        event_free(feed->timer);
}

void feed_warn_of_launcher(const struct feed *feed, int output_fd)
{
    bool output_is_held = poll(&(struct pollfd){.fd = output_fd}, 1, 0) == 0;

    if (feed->session->child.status || !(output_is_held || feed_is_starting(feed)))
        return;
    log_notice("%s exited with 0 %s, and that ends the session. If it is a launcher, have it exec the server "
               "or wait for it",
               feed->session->options->command[0],
               output_is_held ? "while a process that it started still had its stdout"
                              : "before it sent any message");
}

void feed_write(struct feed *feed, const char *bytes, size_t length, bool has_call)
{
    if (feed->state == FEED_READY || (!has_call && !feed->held.length)) {
        writer_write(&feed->writer, bytes, length);
    } else if (feed->state == FEED_STARTING) {
        feed->state = FEED_PROBING;
        writer_write(&feed->writer, bytes, 1);
        buffer_add(&feed->held, bytes + 1, length - 1);
        evtimer_add(feed->timer, CLOCK_DELAY(PROBE_INTERVAL));
    } else {
        buffer_add(&feed->held, bytes, length);
    }
}
