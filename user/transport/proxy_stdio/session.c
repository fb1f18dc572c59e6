#include "transport/proxy_stdio/session.h"

#include <string.h>
#include <sys/wait.h>

#include "base/callback.h"
#include "base/clock.h"
#include "gate/session/shared_loop.h"
#include "mcp/reply.h"
#include "transport/proxy_stdio/demux.h"
#include "transport/proxy_stdio/post.h"

enum {
    SHUTDOWN_INTERVAL_MS = 20,
};

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct json text = lenient_trim(bytes, length);
    bool is_batch = lenient_opens(text, '[') && reply_is_rpc(text);

    (void)own;
    if (text.length && !is_batch)
        demux_message(stdio_server_owner(route), text);
    for (struct json item = {0}; is_batch && lenient_next(text, &item);)
        demux_message(stdio_server_owner(route), item);
}

/* Such a line cannot be passed on as it arrives. Its id may come last, and until then its stream is unknown.
 */
static void drop_long_line(void *owner, const struct frame *piece, const struct partial_message *partial)
{
    struct stdio_server *server = &((struct stdio_session *)owner)->server;

    if (!piece->last)
        return;

    struct request *request = partial_message_is_reply(partial)
                                  ? request_find(&server->gate, &server->route, partial_message_id(partial))
                                  : NULL;
    CLEANUP(freep)
    char *cause = memory_format("forkfence: the server's reply is longer than %d MiB", FRAMER_MAX_LINE >> 20);

    log_notice("dropped a line of over %d MiB from the server", FRAMER_MAX_LINE >> 20);
    if (request_awaits_reply(request))
        request_fail(request, "error", cause);
}

/* After a false, the session is woken again: by the timer, or by the stream that was full. */
static bool clients_keep_up(void *owner)
{
    const struct stdio_session *stdio_session = owner;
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

static void pump_posts(struct stdio_session *stdio_session)
{
    struct post *post;

    TAILQ_FOREACH(post, &stdio_session->posts, entry) {
        if (stdio_session->mcp_session.ending || stdio_session->post_with_gate ||
            !server_stdin_is_idle(&stdio_session->server.input))
            return;
        if (post->state == POST_QUEUED)
            post_give_to_gate(post);
    }
}

/* Ends the server as a stdio client would: closes its input first, and sends signals only if it stays. */
static void shut_down_server(struct stdio_session *stdio_session)
{
    struct gate_session *session = &stdio_session->session;

    evtimer_add(stdio_session->wake, CLOCK_DELAY(SHUTDOWN_INTERVAL_MS));
    if (session->state != GATE_SESSION_OPEN)
        return;
    call_queue_refuse_waiting(&session->calls.queue, NULL, true);
    if (stdio_server_ready_to_close(&stdio_session->server)) {
        grace_begin(session);
        writer_close(&stdio_session->server.input.writer);
    }
    if (!session->started || session->leaving || stdio_server_has_ended(&stdio_session->server) ||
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
    if (!stdio_session->ended_by_itself || !session->child.exited)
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

    if (stdio_session->ended_by_itself && !stdio_session->session.failed)
        log_notice("%s", cause + strlen("forkfence: "));
    post_fail_all(stdio_session, cause);
    if (stdio_session->server.connected)
        gate_finish(&stdio_session->server.gate);
    stdio_server_release(&stdio_session->server);
    stream_release(&stdio_session->get_stream);
    (void)gate_session_end(&stdio_session->session);
    if (stdio_session->delete_request)
        exchange_reply(stdio_session->delete_request, STATUS_OK, NULL, NULL, 0);
    mcp_session_release(&stdio_session->mcp_session);
    event_free(stdio_session->wake);
    free(stdio_session);
}

/* Ends the MCP session if its server or its gate session has ended. */
static void check_end(struct stdio_session *stdio_session)
{
    const struct gate_session *session = &stdio_session->session;
    const struct stdio_server *server = &stdio_session->server;
    bool has_ended = session->leaving || session->state != GATE_SESSION_OPEN || session->child.exited ||
                     (server->connected && stdio_server_is_drained(server));

    if (stdio_session->mcp_session.ending || !has_ended)
        return;
    if (session->child.exited && server->connected && !session->leaving)
        stdio_server_warn_of_launcher(server);
    stdio_session->ended_by_itself = !session->timed_out;
    mcp_session_end(&stdio_session->mcp_session);
}

/* This is the only place that frees a session. It runs from the event loop, so no caller still uses it. */
static void pump(struct stdio_session *stdio_session)
{
    const struct gate_session *session = &stdio_session->session;
    struct stdio_server *server = &stdio_session->server;
    bool can_start = session->opened && !session->leaving && !server->connected;
    int result = can_start ? stdio_server_start_shared(server, stdio_session->wake) : 0;

    if (result < 0)
        stdio_server_fail_start(server, result);
    stdio_server_pump(server);
    check_end(stdio_session);
    post_settle_all(stdio_session);
    if (session->started)
        pump_posts(stdio_session);
    if (stdio_session->mcp_session.ending)
        shut_down_server(stdio_session);
    if (session->state == GATE_SESSION_CLOSED && stdio_server_is_drained(server) &&
        !stdio_session->post_with_gate && !server->gate.queued_count)
        stdio_session_free(stdio_session);
}

DEFINE_CALLBACK(on_wake, pump)

static void on_end(struct mcp_session *mcp_session)
{
    stdio_session_wake((struct stdio_session *)mcp_session);
}

struct stdio_session *stdio_session_new(struct proxy *proxy, struct kept_events *all_kept,
                                        struct http_request *request)
{
    static const struct stdio_server_handlers handlers = {
        .to_client = to_client, .clients_keep_up = clients_keep_up, .take_long_line = drop_long_line};
    struct stdio_session *stdio_session = memory_new(1, sizeof(*stdio_session));

    stdio_session->shared = request->modern;
    stdio_server_init(&stdio_session->server, &stdio_session->session, &handlers, stdio_session);
    stdio_session->wake = timer_new(proxy->loop_owner.base, on_wake, stdio_session);
    TAILQ_INIT(&stdio_session->posts);
    stream_init(&stdio_session->get_stream, all_kept, stdio_session->wake);
    stdio_session->get_stream.resumable = stdio_session->get_stream.begun = true;
    shared_session_open(&stdio_session->session, &proxy->loop_owner, &request->grant->options,
                        stdio_session->wake);
    mcp_session_init(&stdio_session->mcp_session, proxy, request, &stdio_session->session.calls.own,
                     stdio_session->shared, on_end);
    return stdio_session;
}
