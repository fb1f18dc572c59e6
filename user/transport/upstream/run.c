#include "transport/upstream/run.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "gate/rpc/request.h"
#include "mcp/json_lenient.h"
#include "mcp/message.h"
#include "transport/stdio/client_process.h"
#include "transport/upstream/session.h"

enum {
    MAX_UPSTREAM_REQUESTS = 512,
    MAX_BACKLOG = 1 << 20,
    LEAVING_TIMEOUT_MS = 2000, /* for replies, once the client's input has ended */
    ORDER_TIMEOUT_MS = 10000,  /* for the upstream to accept a message that later ones must not overtake */
    USUAL_RETRY = 1000,
    SLOWEST_RETRY = 30000,
    MAX_FRUITLESS = 3, /* attempts in a row to resume the stream of a request */
};

struct bridge {
    struct gate_session *session;
    struct upstream upstream;
    struct line_reader input;
    struct partial_message partial; /* of a line that is too long */
    struct writer output;
    struct client_process client_process;
    bool with_gate; /* the last line is still in use */
    struct bridged_request *barrier;
    struct bridged_request *get_stream; /* the upstream's own stream */
    size_t upstream_request_count;
    bool stalled; /* an upstream request waits for the client to read */
    bool modern;
    bool closed;
    struct event *order_timer;
    struct event *exit_timer;
};

/* The bridge's part in an upstream request. */
struct bridged_request {
    struct bridge *bridge;
    struct upstream_request *upstream_request;
    struct event *retry;
    int fruitless;
    bool opens_get_stream;
};

/* JSON may have line breaks between its tokens, and nowhere else. */
static void write_line(struct bridge *bridge, struct json text)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    buffer_add(&line, text.start, text.length);
    for (size_t i = 0; i < line.length; i++) {
        if (line.data[i] == '\r' || line.data[i] == '\n')
            line.data[i] = ' ';
    }
    buffer_add_text(&line, "\n");
    writer_write(&bridge->output, line.data, line.length);
}

static void on_undelivered(struct upstream *upstream, const char *bytes, size_t length)
{
    write_line(upstream->owner, lenient_trim(bytes, length));
}

static void lift_barrier(struct bridged_request *bridged_request)
{
    if (bridged_request->bridge->barrier != bridged_request)
        return;
    bridged_request->bridge->barrier = NULL;
    evtimer_del(bridged_request->bridge->order_timer);
}

static void on_head(struct upstream_request *upstream_request, const struct reader *reader)
{
    struct bridged_request *bridged_request = upstream_request->owner;

    if (!upstream_request->initializes)
        lift_barrier(bridged_request);
    if (response_reader_is_stream(reader))
        bridged_request->fruitless = 0;
}

static void on_deliver(struct upstream_request *upstream_request, const struct reader *reader,
                       const char *bytes, size_t length)
{
    struct bridged_request *bridged_request = upstream_request->owner;
    struct json text = bytes ? lenient_trim(bytes, length) : (struct json){0};

    if (reader && !response_reader_holds_message(reader, text))
        return;
    write_line(bridged_request->bridge, text);
    if (upstream_request->replied)
        lift_barrier(bridged_request);
}

static bool is_full(struct upstream_request *upstream_request)
{
    struct bridge *bridge = ((struct bridged_request *)upstream_request->owner)->bridge;

    bridge->stalled |= !writer_is_idle(&bridge->output);
    return !writer_is_idle(&bridge->output);
}

static void on_taken(struct upstream_request *upstream_request)
{
    ((struct bridged_request *)upstream_request->owner)->bridge->with_gate = false;
}

static void on_ended(struct upstream_request *upstream_request);

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct bridged_request *bridged_request = context;

    (void)fd, (void)what;
    if (bridged_request == bridged_request->bridge->get_stream ||
        upstream_request_awaits_reply(bridged_request->upstream_request))
        upstream_request_fetch(bridged_request->upstream_request, "GET");
    else
        on_ended(bridged_request->upstream_request);
}

static struct bridged_request *bridged_request_new(struct bridge *bridge)
{
    static const struct upstream_request_handlers handlers = {on_head,  on_deliver, is_full,
                                                              on_taken, on_ended,   NULL};
    struct bridged_request *bridged_request = memory_new(1, sizeof(*bridged_request));

    *bridged_request = (struct bridged_request){
        .bridge = bridge,
        .upstream_request = upstream_request_new(&bridge->upstream, &handlers, bridged_request)};
    bridged_request->retry = evtimer_new(bridge->session->base, on_retry, bridged_request);
    bridge->upstream_request_count++;
    return bridged_request;
}

/* Returns whether the stream will be asked for again. */
static bool retry_later(struct bridged_request *bridged_request)
{
    struct upstream_request *upstream_request = bridged_request->upstream_request;
    int64_t delay = upstream_request->retry ?: USUAL_RETRY;
    bool is_get_stream = bridged_request == bridged_request->bridge->get_stream;
    bool hopeful =
        upstream_request->failure || upstream_request->status / 100 == 5 || !bridged_request->fruitless;

    if (upstream_request->upstream->state != UPSTREAM_SESSION_OPEN || !hopeful ||
        (!is_get_stream &&
         (!upstream_request_awaits_reply(upstream_request) || bridged_request->fruitless >= MAX_FRUITLESS)))
        return false;
    for (int i = 0; i < bridged_request->fruitless && delay < SLOWEST_RETRY; i++)
        delay *= 2;
    bridged_request->fruitless++;
    evtimer_add(bridged_request->retry, CLOCK_DELAY(delay));
    return true;
}

static void on_ended(struct upstream_request *upstream_request)
{
    struct bridged_request *bridged_request = upstream_request->owner;
    struct bridge *bridge = bridged_request->bridge;
    bool is_open = upstream_request->upstream->state == UPSTREAM_SESSION_OPEN;

    lift_barrier(bridged_request);
    if (retry_later(bridged_request))
        return;
    upstream_request_fail(upstream_request,
                          upstream_request->failure
                              ?: "the upstream did not resume the stream that was to bring the reply");
    if (bridged_request == bridge->get_stream)
        bridge->get_stream = NULL;
    else if (is_open && !upstream_request->id.length && upstream_request->failure)
        log_notice("a message was lost: %s", upstream_request->failure);
    else if (is_open && !upstream_request->id.length && upstream_request->status / 100 > 2)
        log_notice("the upstream refused a message with HTTP %d", upstream_request->status);
    if (is_open && bridged_request->opens_get_stream && !bridge->get_stream &&
        upstream_request->status / 100 == 2) {
        bridge->get_stream = bridged_request_new(bridge);
        bridge->get_stream->fruitless = 1;
        upstream_request_fetch(bridge->get_stream->upstream_request, "GET");
    }
    upstream_request_detach(upstream_request);
    event_free(bridged_request->retry);
    bridge->upstream_request_count--;
    free(bridged_request);
}

/* A modern server hears of a cancellation by losing the request's connection. */
static bool cancel_modern(struct bridge *bridge, struct json text)
{
    struct gate *gate = &bridge->upstream.gate;

    if (!bridge->modern || !lenient_string_is(lenient_member(text, "method"), "notifications/cancelled"))
        return false;
    request_cancel(request_find(gate, NULL, lenient_member(lenient_member(text, "params"), "requestId")));
    return true;
}

static void take_line(struct bridge *bridge, const struct frame *frame)
{
    struct json text = lenient_trim(frame->bytes, frame->length);

    if (!text.length || cancel_modern(bridge, text))
        return;

    struct bridged_request *bridged_request = bridged_request_new(bridge);

    bridge->with_gate = true;
    upstream_request_post(bridged_request->upstream_request, frame->bytes, frame->length);
    if (bridged_request->upstream_request->id.length)
        bridge->modern = mcp_headers_is_modern(text);
    else
        bridged_request->opens_get_stream =
            lenient_string_is(lenient_member(text, "method"), "notifications/initialized");
    if (bridged_request->upstream_request->initializes || bridged_request->opens_get_stream) {
        bridge->barrier = bridged_request;
        evtimer_add(bridge->order_timer, CLOCK_DELAY(ORDER_TIMEOUT_MS));
    }
}

static void take_frame(struct bridge *bridge, const struct frame *frame)
{
    if (!frame->oversized) {
        take_line(bridge, frame);
        return;
    }
    partial_message_add(&bridge->partial, frame->bytes, frame->length);
    if (frame->last) {
        gate_refuse_oversized(&bridge->upstream.own->route, &bridge->partial);
        partial_message_release(&bridge->partial);
    }
}

static bool client_must_wait(const struct bridge *bridge)
{
    return bridge->with_gate || bridge->barrier || bridge->upstream_request_count >= MAX_UPSTREAM_REQUESTS ||
           (bridge->output.queue.length > MAX_BACKLOG && !bridge->stalled);
}

static void on_order_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    ((struct bridge *)context)->barrier = NULL;
}

static void on_exit_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    gate_session_close(((struct bridge *)context)->session);
}

static void on_closed(struct upstream *upstream)
{
    ((struct bridge *)upstream->owner)->closed = true;
}

static bool ready_to_close(void *context)
{
    return ((struct bridge *)context)->closed;
}

static void wake_upstream_requests(struct bridge *bridge)
{
    struct upstream_request *upstream_request;

    bridge->stalled = false;
    LIST_FOREACH(upstream_request, &bridge->upstream.upstream_requests, entry)
        upstream_request_wake(upstream_request);
}

static void pump(struct bridge *bridge)
{
    struct gate_session *session = bridge->session;
    struct frame frame;

    client_process_check_death(&bridge->client_process, session, &bridge->input, &bridge->output);
    if (bridge->stalled && writer_is_idle(&bridge->output))
        wake_upstream_requests(bridge);
    while (!session->leaving && !client_must_wait(bridge) && line_reader_next(&bridge->input, &frame))
        take_frame(bridge, &frame);

    bool done = !bridge->with_gate && line_reader_is_done(&bridge->input);
    bool idle = bridge->upstream_request_count == (bridge->get_stream != NULL);

    if (done)
        call_queue_refuse_waiting(&session->calls.queue, NULL, false);
    if (done && !evtimer_pending(bridge->exit_timer, NULL))
        evtimer_add(bridge->exit_timer, CLOCK_DELAY(LEAVING_TIMEOUT_MS));
    if (bridge->upstream.expired && idle && !session->leaving)
        gate_session_fail(session, "the upstream has ended the session; start again for a new one");
    if (session->leaving || (done && idle) || bridge->output.fd < 0) {
        gate_session_close(session);
        upstream_session_close(&bridge->upstream, "the session ended before the upstream replied", on_closed);
    }
}

void upstream_run(struct gate_session *session, const struct destination *destination)
{
    struct bridge bridge = {.session = session, .output.fd = -1};
    int r = writer_init(&bridge.output, session->base, STDOUT_FILENO);

    if (r < 0)
        gate_session_fail(session, "cannot write to stdout: %s", strerror(-r));
    if (r < 0 || !gate_session_start_remote(session)) {
        writer_close(&bridge.output);
        return;
    }

    struct pool *pool = pool_new(session->base, destination);

    upstream_session_init(&bridge.upstream, &session->calls.own, pool, &bridge);
    bridge.upstream.undelivered = on_undelivered;
    bridge.order_timer = evtimer_new(session->base, on_order_timer, &bridge);
    bridge.exit_timer = evtimer_new(session->base, on_exit_timer, &bridge);
    line_reader_init(&bridge.input, session->base, STDIN_FILENO);
    client_process_watch(&bridge.client_process, session);
    session->ready_to_close = ready_to_close;
    session->leave_context = &bridge;
    for (pump(&bridge); !bridge.closed; pump(&bridge))
        gate_session_step(session);
    session->ready_to_close = NULL;
    event_free(bridge.order_timer);
    event_free(bridge.exit_timer);
    line_reader_release(&bridge.input);
    gate_session_finish(session);
    while (!writer_is_idle(&bridge.output) && !session->signal_number && !bridge.client_process.has_died)
        gate_session_step(session);
    client_process_release(&bridge.client_process);
    partial_message_release(&bridge.partial);
    writer_close(&bridge.output);
    pool_free(pool);
}
