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
    ENDING_INTERVAL = 20,
};

static struct booth *booth_of(struct route *route)
{
    return (struct booth *)((char *)route - offsetof(struct booth, route));
}

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    feed_write(&booth_of(route)->feed, bytes, length, has_call);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct json text = lenient_trim(bytes, length);
    bool is_batch = lenient_opens(text, '[') && reply_is_rpc(text);

    (void)own;
    if (text.length && !is_batch)
        dispatch(booth_of(route), text);
    for (struct json item = {0}; is_batch && lenient_next(text, &item);)
        dispatch(booth_of(route), item);
}

static void server_done(struct route *route)
{
    booth_of(route)->line_with_gate = false;
    booth_wake(booth_of(route));
}

static bool server_is_done(const struct booth *booth)
{
    return !booth->connected || (!booth->line_with_gate && line_reader_is_done(&booth->reader));
}

/* Whether nothing is left to ask of the server. */
static bool take_leave(void *context)
{
    struct booth *booth = context;

    return booth->session.child.exited || server_is_done(booth) || booth->feed.writer.fd < 0 ||
           warden_take_leave(booth->gate.warden);
}

static int start_server(struct booth *booth)
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};
    struct session *session = &booth->session;

    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -errno;

    int result = feed_init(&booth->feed, session, input[1]);

    if (result < 0)
        return result;
    booth->feed.writer.wake = booth->wake;
    line_reader_init(&booth->reader, session->base, TAKE_FD(output[0]));
    booth->reader.wake = booth->wake;
    gate_init(&booth->gate, &session->calls.own);
    booth->gate.warden =
        warden_new(&booth->gate, &booth->route, (const int *[]){&booth->feed.writer.fd, &booth->reader.fd});
    booth->connected = true;
    session->take_leave = take_leave;
    session->leave_context = booth;
    guest_start(session, input[0], output[1]);
    return 0;
}

/* Its id may come last, and until then nobody knows whose it is. */
static void drop_long_line(struct booth *booth, const struct frame *frame)
{
    partial_message_add(&booth->partial, frame->bytes, frame->length);
    if (!frame->last)
        return;

    struct request *request = partial_message_is_reply(&booth->partial)
                                  ? request_find(&booth->gate, &booth->route, partial_message_id(&booth->partial))
                                  : NULL;
    CLEANUP(freep)
    char *cause = memory_format("forkfence: the server's reply is longer than %d MiB", FRAMER_MAX_LINE >> 20);

    log_notice("dropped a line of over %d MiB from the server", FRAMER_MAX_LINE >> 20);
    if (request_awaits_reply(request))
        request_fail(request, "error", cause);
    partial_message_release(&booth->partial);
}

/* If not, the booth is woken later. */
static bool clients_keep_up(const struct booth *booth)
{
    const struct post *post;

    if (seat_is_backed_up(&booth->seat)) {
        evtimer_add(booth->wake, CLOCK_DELAY(SEAT_BACKED_UP_INTERVAL_MS));
        return false;
    }
    TAILQ_FOREACH(post, &booth->posts, entry) {
        if (stream_is_full(&post->stream))
            return false;
    }
    return !stream_is_full(&booth->news);
}

/* What is left after the end is in memory already, so it need not wait for a client. */
static void pump_server(struct booth *booth)
{
    struct frame frame;

    while (!booth->line_with_gate && (booth->reader.framer.ended || clients_keep_up(booth)) &&
           line_reader_next(&booth->reader, &frame)) {
        if (frame.oversized) {
            drop_long_line(booth, &frame);
            continue;
        }
        if (feed_is_starting(&booth->feed) && reply_is_rpc(lenient_trim(frame.bytes, frame.length)))
            feed_set_ready(&booth->feed);
        booth->line_with_gate = true;
        gate_from_server(&booth->gate, &booth->route, frame.bytes, frame.length);
    }
}

static void pump_posts(struct booth *booth)
{
    struct post *post;

    TAILQ_FOREACH(post, &booth->posts, entry) {
        if (booth->seat.ending || booth->post_with_gate || !feed_is_idle(&booth->feed))
            return;
        if (post->state == POST_QUEUED)
            post_give_to_gate(post);
    }
}

/* As a client of stdio would: the end of its input first, and signals if that does not end it. */
static void wind_up(struct booth *booth)
{
    struct session *session = &booth->session;

    evtimer_add(booth->wake, CLOCK_DELAY(ENDING_INTERVAL));
    if (session->state != SESSION_OPEN)
        return;
    turnstile_turn_away(&session->calls.turnstile, NULL, true);
    if (take_leave(booth)) {
        grace_begin(session);
        writer_close(&booth->feed.writer);
    }
    if (!session->started || session->leaving || (session->child.exited && server_is_done(booth)) ||
        session->grace.is_over)
        session_close(session);
}

static char *explain_end(const struct booth *booth)
{
    const struct session *session = &booth->session;
    int status = session->child.status;

    if (session->failed)
        return memory_format("forkfence: %s", session->failure.text);
    if (booth->seat.end_cause)
        return memory_format("forkfence: %s", booth->seat.end_cause);
    if (!booth->died || !session->child.exited)
        return memory_format("forkfence: the session ended before the server answered%s",
                             booth->seat.proxy->state == PROXY_SERVING ? "" : ": the proxy is stopping");
    if (WIFSIGNALED(status))
        return memory_format("forkfence: the server was ended by signal %d", WTERMSIG(status));
    return memory_format("forkfence: the server exited with status %d", WEXITSTATUS(status));
}

static void booth_free(struct booth *booth)
{
    CLEANUP(freep) char *cause = explain_end(booth);

    if (booth->died && !booth->session.failed)
        log_notice("%s", cause + strlen("forkfence: "));
    posts_fail(booth, cause);
    if (booth->connected) {
        gate_finish(&booth->gate);
        warden_free(booth->gate.warden);
        line_reader_release(&booth->reader);
        close(booth->reader.fd);
    }
    feed_release(&booth->feed);
    partial_message_release(&booth->partial);
    stream_release(&booth->news);
    (void)session_end(&booth->session);
    if (booth->farewell)
        exchange_reply(booth->farewell, STATUS_OK, NULL, NULL, 0);
    seat_release(&booth->seat);
    event_free(booth->wake);
    free(booth);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct booth *booth = context;
    struct session *session = &booth->session;
    int result = session->opened && !session->leaving && !booth->connected ? start_server(booth) : 0;

    (void)fd, (void)what;
    if (result < 0)
        session_fail(session, "cannot connect the server's stdin and stdout: %s", strerror(-result));
    if (booth->connected)
        pump_server(booth);
    /* Jobs may have inherited the pipe, so its end of file may never come. */
    if (booth->connected && !booth->line_with_gate &&
        (session->child.exited || session->state == SESSION_CLOSED)) {
        line_reader_drain(&booth->reader);
        pump_server(booth);
    }
    if (!booth->seat.ending && (session->leaving || session->state != SESSION_OPEN || session->child.exited ||
                                (booth->connected && server_is_done(booth)))) {
        if (session->child.exited && booth->connected && !session->leaving)
            feed_warn_of_launcher(&booth->feed, booth->reader.fd);
        booth->died = !session->timed_out;
        seat_end(&booth->seat);
    }
    posts_settle(booth);
    if (session->started)
        pump_posts(booth);
    if (booth->seat.ending)
        wind_up(booth);
    if (session->state == SESSION_CLOSED && server_is_done(booth) && !booth->post_with_gate &&
        !booth->gate.aside_count)
        booth_free(booth);
}

static void on_end(struct seat *seat)
{
    booth_wake((struct booth *)seat);
}

struct booth *booth_new(struct proxy *proxy, struct visit *visit)
{
    struct booth *booth = memory_new(1, sizeof(*booth));

    booth->shared = visit->modern;
    booth->route = (struct route){to_server, to_client, .server_done = server_done};
    booth->feed.writer.fd = -1;
    booth->wake = evtimer_new(proxy->home.base, on_wake, booth);
    TAILQ_INIT(&booth->posts);
    stream_init(&booth->news, &proxy->kept, booth->wake);
    booth->news.numbered = booth->news.begun = true;
    guest_open(&booth->session, &proxy->home, &visit->grant->options, booth->wake);
    seat_init(&booth->seat, proxy, visit, &booth->session.calls.own, booth->shared, on_end);
    return booth;
}
