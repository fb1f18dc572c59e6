#include "transport/upstream/run.h"

#include <string.h>

#include "base/callback.h"
#include "base/clock.h"
#include "gate/rpc/request.h"
#include "mcp/json_lenient.h"
#include "transport/stdio/client.h"
#include "transport/upstream/session.h"

enum {
    MAX_OPEN_REQUESTS = 512,
    MAX_BACKLOG_BYTES = 1 << 20,
    LAST_REPLIES_TIMEOUT_MS = 2000, /* once the client's input has ended */
    BARRIER_TIMEOUT_MS = 10000,
    DEFAULT_RETRY_MS = 1000,
    MAX_RETRY_MS = 30000,
    MAX_RESUMPTIONS = 3, /* failed attempts in a row to resume the stream of a request */
};

struct bridge {
    struct gate_session *session;
    struct upstream_session upstream;
    struct stdio_client client;
    /* A message of the handshake, which later ones must not overtake. No input is read until the upstream has
     * accepted it. */
    struct bridged_request *barrier;
    struct bridged_request *get_stream; /* listens for the messages that the upstream sends by itself */
    size_t request_count;
    bool stalled; /* a request waits for the client to read */
    bool modern;  /* the client's last request was */
    bool closed;
    struct event *barrier_timer;
    struct event *exit_timer;
};

/* What the bridge keeps about an upstream request. */
struct bridged_request {
    struct bridge *bridge;
    struct upstream_request *request;
    struct event *retry_timer;
    int attempts; /* to get its stream, since it last had one */
};

/* JSON can have line breaks only between its tokens, so they can be replaced by spaces. */
static void write_line(struct bridge *bridge, struct json text)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    buffer_add(&line, text.start, text.length);
    for (size_t i = 0; i < line.length; i++) {
        if (line.data[i] == '\r' || line.data[i] == '\n')
            line.data[i] = ' ';
    }
    buffer_add_text(&line, "\n");
    writer_write(&bridge->client.output, line.data, line.length);
}

static void on_undelivered(struct upstream_session *upstream, const char *bytes, size_t length)
{
    write_line(upstream->owner, lenient_trim(bytes, length));
}

static void lift_barrier(struct bridged_request *bridged)
{
    if (bridged->bridge->barrier != bridged)
        return;
    bridged->bridge->barrier = NULL;
    evtimer_del(bridged->bridge->barrier_timer);
}

static void on_head(struct upstream_request *request, const struct response_reader *reader)
{
    struct bridged_request *bridged = request->owner;

    if (request->kind != UPSTREAM_MESSAGE_INITIALIZE)
        lift_barrier(bridged);
    if (response_reader_is_stream(reader))
        bridged->attempts = 0;
}

static void on_deliver(struct upstream_request *request, const struct response_reader *reader,
                       const char *bytes, size_t length)
{
    struct bridged_request *bridged = request->owner;
    struct json text = bytes ? lenient_trim(bytes, length) : (struct json){0};

    if (reader && !response_reader_holds_message(reader, text))
        return;
    write_line(bridged->bridge, text);
    if (request->upstream_replied)
        lift_barrier(bridged);
}

static bool is_full(struct upstream_request *request)
{
    struct bridge *bridge = ((struct bridged_request *)request->owner)->bridge;
    bool full = !writer_is_idle(&bridge->client.output);

    bridge->stalled |= full;
    return full;
}

static void on_taken(struct upstream_request *request)
{
    stdio_client_finish_line(&((struct bridged_request *)request->owner)->bridge->client);
}

static void on_ended(struct upstream_request *request);

static void retry(struct bridged_request *bridged)
{
    if (bridged == bridged->bridge->get_stream || upstream_request_awaits_reply(bridged->request))
        upstream_request_fetch(bridged->request, "GET");
    else
        on_ended(bridged->request);
}

DEFINE_CALLBACK(on_retry_timer, retry)

static struct bridged_request *bridged_request_new(struct bridge *bridge)
{
    static const struct upstream_request_handlers handlers = {
        .head = on_head, .deliver = on_deliver, .is_full = is_full, .taken = on_taken, .ended = on_ended};
    struct bridged_request *bridged = memory_new(1, sizeof(*bridged));

    *bridged = (struct bridged_request){
        .bridge = bridge,
        .request = upstream_request_new(&bridge->upstream, &handlers, bridged),
        .retry_timer = timer_new(bridge->session->base, on_retry_timer, bridged),
    };
    bridge->request_count++;
    return bridged;
}

/* Also replaces the stream of a session that the upstream has forgotten. */
static void open_get_stream(struct bridge *bridge)
{
    if (!bridge->get_stream)
        bridge->get_stream = bridged_request_new(bridge);
    evtimer_del(bridge->get_stream->retry_timer);
    upstream_request_park(bridge->get_stream->request);
    bridge->get_stream->attempts = 1;
    upstream_request_fetch(bridge->get_stream->request, "GET");
}

static void on_renewed(struct upstream_session *upstream)
{
    if (upstream->state == UPSTREAM_SESSION_OPEN && upstream->renewal.initialized)
        open_get_stream(upstream->owner);
}

/* Returns whether the stream will be asked for again. */
static bool retry_later(struct bridged_request *bridged)
{
    struct upstream_request *request = bridged->request;
    int64_t delay_ms = request->retry_ms ?: DEFAULT_RETRY_MS;
    bool may_succeed = request->failure || request->status / 100 == 5 || !bridged->attempts;
    bool is_needed = bridged == bridged->bridge->get_stream ||
                     (upstream_request_awaits_reply(request) && bridged->attempts < MAX_RESUMPTIONS);

    if (request->session->state != UPSTREAM_SESSION_OPEN || !may_succeed || !is_needed)
        return false;
    for (int i = 0; i < bridged->attempts && delay_ms < MAX_RETRY_MS; i++)
        delay_ms *= 2;
    bridged->attempts++;
    evtimer_add(bridged->retry_timer, CLOCK_DELAY(delay_ms));
    return true;
}

static void on_ended(struct upstream_request *request)
{
    struct bridged_request *bridged = request->owner;
    struct bridge *bridge = bridged->bridge;
    bool is_open = request->session->state == UPSTREAM_SESSION_OPEN;

    lift_barrier(bridged);
    if (retry_later(bridged))
        return;
    upstream_request_fail(
        request, request->failure ?: "the upstream did not resume the stream that was to bring the reply");
    if (bridged == bridge->get_stream)
        bridge->get_stream = NULL;
    else if (is_open && !request->id.length && request->failure)
        log_notice("a message was lost: %s", request->failure);
    else if (is_open && !request->id.length && request->status / 100 > 2)
        log_notice("the upstream refused a message with HTTP %d", request->status);
    if (is_open && request->kind == UPSTREAM_MESSAGE_INITIALIZED && !bridge->get_stream &&
        request->status / 100 == 2)
        open_get_stream(bridge);
    upstream_request_detach(request);
    event_free(bridged->retry_timer);
    bridge->request_count--;
    free(bridged);
}

/* A modern server learns of a cancellation from the closing of the request's connection, and gets no message.
 * Returns whether the text is such a cancellation. */
static bool cancel_modern(struct bridge *bridge, struct json text)
{
    struct gate *gate = &bridge->upstream.gate;

    if (!bridge->modern || !lenient_string_is(lenient_member(text, "method"), "notifications/cancelled"))
        return false;
    request_cancel(request_find(gate, NULL, lenient_member(lenient_member(text, "params"), "requestId")));
    return true;
}

static void take_line(struct bridge *bridge, const struct frame *line)
{
    struct json text = lenient_trim(line->bytes, line->length);

    if (cancel_modern(bridge, text)) {
        stdio_client_finish_line(&bridge->client);
        return;
    }

    struct bridged_request *bridged = bridged_request_new(bridge);
    struct upstream_request *request = bridged->request;

    upstream_request_post(request, line->bytes, line->length);
    if (request->id.length)
        bridge->modern = mcp_headers_is_modern(text);
    if (request->kind == UPSTREAM_MESSAGE_INITIALIZE || request->kind == UPSTREAM_MESSAGE_INITIALIZED) {
        bridge->barrier = bridged;
        evtimer_add(bridge->barrier_timer, CLOCK_DELAY(BARRIER_TIMEOUT_MS));
    }
}

static bool client_must_wait(const struct bridge *bridge)
{
    return bridge->barrier || bridge->request_count >= MAX_OPEN_REQUESTS ||
           (bridge->client.output.queue.length > MAX_BACKLOG_BYTES && !bridge->stalled);
}

static void drop_barrier(struct bridge *bridge)
{
    bridge->barrier = NULL;
}

DEFINE_CALLBACK(on_barrier_timer, drop_barrier)
DEFINE_CALLBACK(on_exit_timer, gate_session_close)

static void on_closed(struct upstream_session *upstream)
{
    ((struct bridge *)upstream->owner)->closed = true;
}

static bool ready_to_close(void *bridge)
{
    return ((struct bridge *)bridge)->closed;
}

static void wake_requests(struct bridge *bridge)
{
    struct upstream_request *request;

    bridge->stalled = false;
    TAILQ_FOREACH(request, &bridge->upstream.requests, entry)
        upstream_request_wake(request);
}

static void pump(struct bridge *bridge)
{
    struct gate_session *session = bridge->session;
    struct frame line;

    stdio_client_check_death(&bridge->client);
    if (bridge->stalled && writer_is_idle(&bridge->client.output))
        wake_requests(bridge);
    while (!session->leaving && !client_must_wait(bridge) &&
           stdio_client_read(&bridge->client, &bridge->upstream.own_request->route, &line)) {
        if (line.length)
            take_line(bridge, &line);
    }

    bool done = stdio_client_is_done(&bridge->client);
    bool idle = bridge->request_count == (bridge->get_stream != NULL);

    if (done)
        call_queue_refuse_waiting(&session->calls.queue, NULL, false);
    if (done && !evtimer_pending(bridge->exit_timer, NULL))
        evtimer_add(bridge->exit_timer, CLOCK_DELAY(LAST_REPLIES_TIMEOUT_MS));
    if (bridge->upstream.expired && idle && !session->leaving)
        gate_session_fail(session, "the upstream has ended the session; start again for a new one");
    if (session->leaving || (done && idle) || bridge->client.output.fd < 0) {
        gate_session_close(session);
        upstream_session_close(&bridge->upstream, "the session ended before the upstream replied", on_closed);
    }
}

void upstream_run(struct gate_session *session, const struct destination *destination)
{
    struct bridge bridge = {.session = session};
    int r = stdio_client_init(&bridge.client, session);

    if (r < 0)
        gate_session_fail(session, "cannot write to stdout: %s", strerror(-r));
    if (r < 0 || !gate_session_start_remote(session)) {
        stdio_client_release(&bridge.client);
        return;
    }

    struct http_client *http = http_client_new(session->base, destination);

    upstream_session_init(&bridge.upstream, &session->calls.own, http, &bridge);
    bridge.upstream.undelivered = on_undelivered;
    bridge.upstream.renewed = on_renewed;
    bridge.barrier_timer = timer_new(session->base, on_barrier_timer, &bridge);
    bridge.exit_timer = timer_new(session->base, on_exit_timer, session);
    stdio_client_watch(&bridge.client);
    session->ready_to_close = ready_to_close;
    session->leave_context = &bridge;
    for (pump(&bridge); !bridge.closed; pump(&bridge))
        gate_session_step(session);
    session->ready_to_close = NULL;
    event_free(bridge.barrier_timer);
    event_free(bridge.exit_timer);
    gate_session_finish(session);
    stdio_client_flush(&bridge.client);
    stdio_client_release(&bridge.client);
    http_client_free(http);
}
