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
    const struct server_stdin *server_stdin = context;

    return writer_is_read(&server_stdin->writer);
}

static void on_ready(void *context, int64_t number, const cJSON *answer)
{
    struct server_stdin *server_stdin = context;

    (void)number;
    (void)answer;
    if (server_stdin->state != SERVER_STDIN_READY)
        pacing_watch(&server_stdin->session->calls, server_stdin->session->child.pid, is_delivered,
                     server_stdin);
    server_stdin->state = SERVER_STDIN_READY;
    if (server_stdin->held.length)
        writer_write(&server_stdin->writer, server_stdin->held.data, server_stdin->held.length);
    buffer_release(&server_stdin->held);
    gate_session_wake(server_stdin->session);
}

void server_stdin_set_ready(struct server_stdin *server_stdin)
{
    if (!server_stdin_is_starting(server_stdin))
        return;
    server_stdin->state = SERVER_STDIN_ASKING;
    evtimer_del(server_stdin->timer);
    link_ask(server_stdin->session->calls.link, fields_new("ready"), on_ready, server_stdin);
}

/* A filter such as `cat` may read the first byte while its shell is still starting the rest of a pipeline. */
static bool is_launching(struct server_stdin *server_stdin)
{
    struct idle_watch watch;

    server_stdin->first_read_ms = server_stdin->first_read_ms ?: clock_monotonic();
    idle_watch_init(&watch, server_stdin->session->child.pid);
    return watch.count > 1 && clock_monotonic() - server_stdin->first_read_ms < LAUNCH_TIMEOUT_MS &&
           !idle_watch_is_idle(&watch);
}

/* No event tells a writer that a pipe has become empty. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct server_stdin *server_stdin = context;

    (void)fd;
    (void)what;
    if (writer_is_read(&server_stdin->writer) && !is_launching(server_stdin))
        server_stdin_set_ready(server_stdin);
    else
        evtimer_add(server_stdin->timer, CLOCK_DELAY(PROBE_INTERVAL));
}

int server_stdin_init(struct server_stdin *server_stdin, struct gate_session *session, int fd)
{
    *server_stdin = (struct server_stdin){.session = session,
                                          .timer = evtimer_new(session->base, on_timer, server_stdin)};
    session->grace.input = &server_stdin->writer;
    return writer_init(&server_stdin->writer, session->base, fd);
}

void server_stdin_release(struct server_stdin *server_stdin)
{
    if (server_stdin->session)
        pacing_release(&server_stdin->session->calls.pacer);
    writer_close(&server_stdin->writer);
    buffer_release(&server_stdin->held);
    if (server_stdin->timer)
        event_free(server_stdin->timer);
}

void server_stdin_warn_of_launcher(const struct server_stdin *server_stdin, int output_fd)
{
    bool output_is_held = poll(&(struct pollfd){.fd = output_fd}, 1, 0) == 0;

    if (server_stdin->session->child.status || !(output_is_held || server_stdin_is_starting(server_stdin)))
        return;
    log_notice("%s exited with 0 %s, and that ends the session. If it is a launcher, have it exec the server "
               "or wait for it",
               server_stdin->session->options->command[0],
               output_is_held ? "while a process that it started still had its stdout"
                              : "before it sent any message");
}

void server_stdin_write(struct server_stdin *server_stdin, const char *bytes, size_t length, bool has_call)
{
    if (server_stdin->state == SERVER_STDIN_READY || (!has_call && !server_stdin->held.length)) {
        writer_write(&server_stdin->writer, bytes, length);
    } else if (server_stdin->state == SERVER_STDIN_STARTING) {
        server_stdin->state = SERVER_STDIN_PROBING;
        writer_write(&server_stdin->writer, bytes, 1);
        buffer_add(&server_stdin->held, bytes + 1, length - 1);
        evtimer_add(server_stdin->timer, CLOCK_DELAY(PROBE_INTERVAL));
    } else {
        buffer_add(&server_stdin->held, bytes, length);
    }
}
