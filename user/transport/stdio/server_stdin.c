#include "transport/stdio/server_stdin.h"

#include "base/callback.h"
#include "base/clock.h"
#include "base/proc/idle.h"

enum {
    POLL_INTERVAL_MS = 2,
    LAUNCH_TIMEOUT_MS = 1000,
};

static bool is_delivered(void *context)
{
    const struct server_stdin *server_stdin = context;

    return writer_is_read(&server_stdin->writer);
}

static void on_ready(void *context, int64_t number, const struct control_message *answer)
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
    server_stdin->state = SERVER_STDIN_AWAITING_DAEMON;
    evtimer_del(server_stdin->timer);
    log_debug("the server is up; telling the daemon");
    gate_session_ask_ready(server_stdin->session, on_ready, server_stdin);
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

/* This polls, because no event tells a writer that a pipe has become empty. */
static void check_first_read(struct server_stdin *server_stdin)
{
    if (writer_is_read(&server_stdin->writer) && !is_launching(server_stdin))
        server_stdin_set_ready(server_stdin);
    else
        evtimer_add(server_stdin->timer, CLOCK_DELAY(POLL_INTERVAL_MS));
}

DEFINE_CALLBACK(on_timer, check_first_read)

int server_stdin_init(struct server_stdin *server_stdin, struct gate_session *session, int fd)
{
    *server_stdin =
        (struct server_stdin){.session = session, .timer = timer_new(session->base, on_timer, server_stdin)};
    session->grace.input = &server_stdin->writer;
    return writer_init(&server_stdin->writer, session->base, fd);
}

void server_stdin_release(struct server_stdin *server_stdin)
{
    if (server_stdin->session)
        pacing_release(&server_stdin->session->calls.pacer);
    writer_close(&server_stdin->writer);
    buffer_release(&server_stdin->held);
    event_release(server_stdin->timer);
}

void server_stdin_write(struct server_stdin *server_stdin, const char *bytes, size_t length, bool has_call)
{
    if (server_stdin->state == SERVER_STDIN_READY || (!has_call && !server_stdin->held.length)) {
        writer_write(&server_stdin->writer, bytes, length);
    } else if (server_stdin->state == SERVER_STDIN_STARTING) {
        server_stdin->state = SERVER_STDIN_AWAITING_READ;
        writer_write(&server_stdin->writer, bytes, 1);
        buffer_add(&server_stdin->held, bytes + 1, length - 1);
        evtimer_add(server_stdin->timer, CLOCK_DELAY(POLL_INTERVAL_MS));
    } else {
        buffer_add(&server_stdin->held, bytes, length);
    }
}
