#include "transport/proxy_stdio/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "gate/sandboxes/tracker.h"
#include "gate/session/shared_loop.h"
#include "mcp/reply.h"

enum {
    SHUTDOWN_INTERVAL = 20,
};

static struct stdio_session *stdio_session_of(struct route *route)
{
    return (struct stdio_session *)((char *)route - offsetof(struct stdio_session, route));
}

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    server_stdin_write(&stdio_session_of(route)->server_stdin, bytes, length, has_call);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct json text = lenient_trim(bytes, length);
    bool is_batch = lenient_opens(text, '[') && reply_is_rpc(text);

    (void)own;
    if (text.length && !is_batch)
        demux_message(stdio_session_of(route), text);
    for (struct json item = {0}; is_batch && lenient_next(text, &item);)
        demux_message(stdio_session_of(route), item);
}

static void server_done(struct route *route)
{
    stdio_session_of(route)->line_with_gate = false;
    stdio_session_wake(stdio_session_of(route));
}

static bool server_is_done(const struct stdio_session *stdio_session)
{
    return !stdio_session->connected ||
           (!stdio_session->line_with_gate && line_reader_is_done(&stdio_session->reader));
}

/* Whether nothing is left to ask of the server. */
static bool ready_to_close(void *context)
{
    struct stdio_session *stdio_session = context;

    return stdio_session->session.child.exited || server_is_done(stdio_session) ||
           stdio_session->server_stdin.writer.fd < 0 ||
           sandbox_tracker_ready_to_close(stdio_session->gate.tracker);
}

static int start_server(struct stdio_session *stdio_session)
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};
    struct gate_session *session = &stdio_session->session;

    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -errno;

    int result = server_stdin_init(&stdio_session->server_stdin, session, input[1]);

    if (result < 0)
        return result;
    stdio_session->server_stdin.writer.wake = stdio_session->wake;
    line_reader_init(&stdio_session->reader, session->base, TAKE_FD(output[0]));
    stdio_session->reader.wake = stdio_session->wake;
    gate_init(&stdio_session->gate, &session->calls.own);
    stdio_session->gate.tracker = sandbox_tracker_new(
        &stdio_session->gate, &stdio_session->route,
        (const int *[]){&stdio_session->server_stdin.writer.fd, &stdio_session->reader.fd});
    stdio_session->connected = true;
    session->ready_to_close = ready_to_close;
    session->leave_context = stdio_session;
    shared_session_start(session, input[0], output[1]);
    return 0;
}

/* Its id may come last, and until then nobody knows whose it is. */
static void drop_long_line(struct stdio_session *stdio_session, const struct frame *frame)
{
    partial_message_add(&stdio_session->partial, frame->bytes, frame->length);
    if (!frame->last)
        return;

    struct request *request = partial_message_is_reply(&stdio_session->partial)
                                  ? request_find(&stdio_session->gate, &stdio_session->route,
                                                 partial_message_id(&stdio_session->partial))
                                  : NULL;
    CLEANUP(freep)
    char *cause = memory_format("forkfence: the server's reply is longer than %d MiB", FRAMER_MAX_LINE >> 20);

    log_notice("dropped a line of over %d MiB from the server", FRAMER_MAX_LINE >> 20);
    if (request_awaits_reply(request))
        request_fail(request, "error", cause);
    partial_message_release(&stdio_session->partial);
}

/* If not, the stdio session is woken later. */
static bool clients_keep_up(const struct stdio_session *stdio_session)
{
    const struct post *post;

    if (mcp_session_is_backed_up(&stdio_session->mcp_session)) {
        evtimer_add(stdio_session->wake, CLOCK_DELAY(MCP_SESSION_BACKED_UP_INTERVAL_MS));
        return false;
    }
    TAILQ_FOREACH(post, &stdio_session->posts, entry) {
        if (stream_is_full(&post->stream))
            return false;
    }
    return !stream_is_full(&stdio_session->get_stream);
}

/* What is left after the end is in memory already, so it need not wait for a client. */
static void pump_server(struct stdio_session *stdio_session)
{
    struct frame frame;

    while (!stdio_session->line_with_gate &&
           (stdio_session->reader.framer.ended || clients_keep_up(stdio_session)) &&
           line_reader_next(&stdio_session->reader, &frame)) {
        if (frame.oversized) {
            drop_long_line(stdio_session, &frame);
            continue;
        }
        if (server_stdin_is_starting(&stdio_session->server_stdin) &&
            reply_is_rpc(lenient_trim(frame.bytes, frame.length)))
            server_stdin_set_ready(&stdio_session->server_stdin);
        stdio_session->line_with_gate = true;
        gate_from_server(&stdio_session->gate, &stdio_session->route, frame.bytes, frame.length);
    }
}

static void pump_posts(struct stdio_session *stdio_session)
{
    struct post *post;

    TAILQ_FOREACH(post, &stdio_session->posts, entry) {
        if (stdio_session->mcp_session.ending || stdio_session->post_with_gate ||
            !server_stdin_is_idle(&stdio_session->server_stdin))
            return;
        if (post->state == POST_QUEUED)
            post_give_to_gate(post);
    }
}

/* As a client of stdio would: the end of its input first, and signals if that does not end it. */
static void wind_up(struct stdio_session *stdio_session)
{
    struct gate_session *session = &stdio_session->session;

    evtimer_add(stdio_session->wake, CLOCK_DELAY(SHUTDOWN_INTERVAL));
    if (session->state != GATE_SESSION_OPEN)
        return;
    call_queue_refuse_waiting(&session->calls.queue, NULL, true);
    if (ready_to_close(stdio_session)) {
        grace_begin(session);
        writer_close(&stdio_session->server_stdin.writer);
    }
    if (!session->started || session->leaving || (session->child.exited && server_is_done(stdio_session)) ||
        session->grace.is_over)
        gate_session_close(session);
}

static char *explain_end(const struct stdio_session *stdio_session)
{
    const struct gate_session *session = &stdio_session->session;
    int status = session->child.status;

    if (session->failed)
        return memory_format("forkfence: %s", session->failure.text);
    if (stdio_session->mcp_session.end_cause)
        return memory_format("forkfence: %s", stdio_session->mcp_session.end_cause);
    if (!stdio_session->died || !session->child.exited)
        return memory_format(
            "forkfence: the session ended before the server answered%s",
            stdio_session->mcp_session.proxy->state == PROXY_SERVING ? "" : ": the proxy is stopping");
    if (WIFSIGNALED(status))
        return memory_format("forkfence: the server was ended by signal %d", WTERMSIG(status));
    return memory_format("forkfence: the server exited with status %d", WEXITSTATUS(status));
}

static void stdio_session_free(struct stdio_session *stdio_session)
{
    CLEANUP(freep) char *cause = explain_end(stdio_session);

    if (stdio_session->died && !stdio_session->session.failed)
        log_notice("%s", cause + strlen("forkfence: "));
    posts_fail(stdio_session, cause);
    if (stdio_session->connected) {
        gate_finish(&stdio_session->gate);
        sandbox_tracker_free(stdio_session->gate.tracker);
        line_reader_release(&stdio_session->reader);
        close(stdio_session->reader.fd);
    }
    server_stdin_release(&stdio_session->server_stdin);
    partial_message_release(&stdio_session->partial);
    stream_release(&stdio_session->get_stream);
    (void)gate_session_end(&stdio_session->session);
    if (stdio_session->delete_request)
        exchange_reply(stdio_session->delete_request, STATUS_OK, NULL, NULL, 0);
    mcp_session_release(&stdio_session->mcp_session);
    event_free(stdio_session->wake);
    free(stdio_session);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct stdio_session *stdio_session = context;
    struct gate_session *session = &stdio_session->session;
    int result =
        session->opened && !session->leaving && !stdio_session->connected ? start_server(stdio_session) : 0;

    (void)fd, (void)what;
    if (result < 0)
        gate_session_fail(session, "cannot connect the server's stdin and stdout: %s", strerror(-result));
    if (stdio_session->connected)
        pump_server(stdio_session);
    /* Jobs may have inherited the pipe, so its end of file may never come. */
    if (stdio_session->connected && !stdio_session->line_with_gate &&
        (session->child.exited || session->state == GATE_SESSION_CLOSED)) {
        line_reader_drain(&stdio_session->reader);
        pump_server(stdio_session);
    }
    if (!stdio_session->mcp_session.ending &&
        (session->leaving || session->state != GATE_SESSION_OPEN || session->child.exited ||
         (stdio_session->connected && server_is_done(stdio_session)))) {
        if (session->child.exited && stdio_session->connected && !session->leaving)
            server_stdin_warn_of_launcher(&stdio_session->server_stdin, stdio_session->reader.fd);
        stdio_session->died = !session->timed_out;
        mcp_session_end(&stdio_session->mcp_session);
    }
    posts_settle(stdio_session);
    if (session->started)
        pump_posts(stdio_session);
    if (stdio_session->mcp_session.ending)
        wind_up(stdio_session);
    if (session->state == GATE_SESSION_CLOSED && server_is_done(stdio_session) &&
        !stdio_session->post_with_gate && !stdio_session->gate.queued_count)
        stdio_session_free(stdio_session);
}

static void on_end(struct mcp_session *mcp_session)
{
    stdio_session_wake((struct stdio_session *)mcp_session);
}

struct stdio_session *stdio_session_new(struct proxy *proxy, struct http_request *request)
{
    struct stdio_session *stdio_session = memory_new(1, sizeof(*stdio_session));

    stdio_session->shared = request->modern;
    stdio_session->route = (struct route){to_server, to_client, .server_done = server_done};
    stdio_session->server_stdin.writer.fd = -1;
    stdio_session->wake = evtimer_new(proxy->loop_owner.base, on_wake, stdio_session);
    TAILQ_INIT(&stdio_session->posts);
    stream_init(&stdio_session->get_stream, &proxy->kept, stdio_session->wake);
    stdio_session->get_stream.numbered = stdio_session->get_stream.begun = true;
    shared_session_open(&stdio_session->session, &proxy->loop_owner, &request->grant->options,
                        stdio_session->wake);
    mcp_session_init(&stdio_session->mcp_session, proxy, request, &stdio_session->session.calls.own,
                     stdio_session->shared, on_end);
    return stdio_session;
}
