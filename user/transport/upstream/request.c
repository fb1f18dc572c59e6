#include "transport/upstream/request.h"

#include "base/callback.h"
#include "base/clock.h"
#include "gate/sandboxes/destroy.h"
#include "gate/sandboxes/tracker.h"
#include "mcp/own_reply.h"
#include "transport/upstream/session.h"

enum {
    LINGER_MS = 1000, /* how long to read on after a reply, so that the connection can be used again */
};

static const struct upstream_request_handlers no_handlers;

void upstream_request_wake(struct upstream_request *request)
{
    event_active(request->wake, EV_TIMEOUT, 0);
}

static void on_changed(void *request)
{
    upstream_request_wake(request);
}

static void send_upstream(struct upstream_request *request, const char *method, const char *bytes,
                          size_t length)
{
    struct response_reader *reader =
        upstream_session_send(request, method, (struct json){bytes, length}, on_changed);

    if (request == request->session->own_request) {
        struct json id = lenient_member(lenient_trim(bytes, length), "id");

        buffer_add(&reader->own_id, id.start, id.length);
    }
    TAILQ_INSERT_TAIL(&request->readers, reader, entry);
    request->end_reported = false;
    request->linger_deadline = 0;
}

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    (void)has_call;
    send_upstream((struct upstream_request *)route, "POST", bytes, length);
}

static void deliver(struct upstream_request *request, const struct response_reader *reader, const char *bytes,
                    size_t length)
{
    if (request->handlers->deliver)
        request->handlers->deliver(request, reader, bytes, length);
    else if (!reader && request->session->undelivered)
        request->session->undelivered(request->session, bytes, length);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct upstream_request *request = (struct upstream_request *)route;

    request->piece_delivered |= !own;
    request->gate_answered |= own;
    deliver(request, own ? NULL : request->reader_with_gate, bytes, length);
    upstream_request_wake(request);
}

static void client_done(struct route *route)
{
    struct upstream_request *request = (struct upstream_request *)route;

    request->message_with_gate = false;
    if (request->handlers->taken)
        request->handlers->taken(request);
    upstream_request_wake(request);
}

/* The client still needs the id of an event whose message was dropped. */
static void server_done(struct route *route)
{
    struct upstream_request *request = (struct upstream_request *)route;
    struct response_reader *reader = TAKE(request->reader_with_gate);

    if (!request->piece_delivered && response_reader_is_stream(reader))
        deliver(request, reader, NULL, 0);
    /* This frees the event now, because the next is not read while the client lags. */
    sse_feed(&reader->sse, "", 0);
    upstream_request_wake(request);
}

static void released(struct route *route)
{
    upstream_request_wake((struct upstream_request *)route);
}

static bool is_open(const struct request *rpc)
{
    return rpc->state != REQUEST_ABANDONED;
}

static bool is_forwarded(const struct request *rpc)
{
    return rpc->state == REQUEST_FORWARDED;
}

static bool is_forwarded_or_queued(const struct request *rpc)
{
    return is_forwarded(rpc) || rpc->state == REQUEST_QUEUED;
}

/* The gate is still deciding about the request, or holds its reply. */
static bool is_held(const struct request *rpc)
{
    return !request_awaits_reply(rpc);
}

static struct request *find_rpc(const struct upstream_request *request,
                                bool (*test)(const struct request *rpc))
{
    struct request *rpc = LIST_FIRST(&request->route.requests);

    while (rpc && !test(rpc))
        rpc = LIST_NEXT(rpc, route_entry);
    return rpc;
}

bool upstream_request_awaits_reply(const struct upstream_request *request)
{
    return find_rpc(request, is_forwarded);
}

bool upstream_request_is_busy(const struct upstream_request *request)
{
    return request->message_with_gate || request->reader_with_gate || find_rpc(request, is_held);
}

bool upstream_request_is_resumable(const struct upstream_request *request)
{
    return request->last_event_id && request->session->id && request->status / 100 <= 2 &&
           request->generation == request->session->renewal.generation;
}

void upstream_request_cancel(struct upstream_request *request)
{
    for (struct request *rpc; (rpc = find_rpc(request, is_forwarded_or_queued));)
        request_cancel(rpc);
}

static void fail_rpcs(struct upstream_request *request, const char *outcome, const char *cause)
{
    CLEANUP(freep) char *text = cause ? memory_format("forkfence: %s", cause) : NULL;

    for (struct request *rpc; (rpc = find_rpc(request, request_awaits_reply));)
        request_fail(rpc, outcome, text);
}

void upstream_request_fail(struct upstream_request *request, const char *cause)
{
    fail_rpcs(request, "error", cause);
}

static void drop_readers(struct upstream_request *request)
{
    TAILQ_FOREACH_SAFE(reader, &request->readers, entry)
        response_reader_free(reader);
    TAILQ_INIT(&request->readers);
}

void upstream_request_park(struct upstream_request *request)
{
    if (request->reader_with_gate)
        return;
    drop_readers(request);
    upstream_request_wake(request);
}

static void take_piece(struct upstream_request *request, struct response_reader *reader)
{
    const struct sse_event *event = response_reader_is_stream(reader) ? &reader->sse.event : NULL;
    const struct buffer *piece = response_reader_piece(reader);

    if (event && event->has_id) {
        free(request->last_event_id);
        request->last_event_id = event->id.length ? memory_copy(event->id.data) : NULL;
        request->generation = reader->generation;
        request->session->renewal.has_old_event_ids &=
            reader->generation != request->session->renewal.generation;
    }
    if (event && event->retry)
        request->retry_ms = event->retry;
    if (!piece->length) {
        deliver(request, reader, event ? NULL : "", 0);
        return;
    }

    struct json text = lenient_trim(piece->data, piece->length);

    if (upstream_session_observe_message(request, text) && response_reader_holds_message(reader, text)) {
        request->upstream_replied = true;
        buffer_release(&reader->own_id);
    }
    request->reader_with_gate = reader;
    request->piece_delivered = false;
    gate_from_server(&request->session->gate, &request->route, piece->data, piece->length);
}

/* A request that the gate made itself has no struct request to fail, so the gate is given an error reply. */
static void fail_own_request(struct upstream_request *request, struct response_reader *reader)
{
    CLEANUP(freep) char *cause = response_reader_explain(reader);

    buffer_release(&reader->body);
    own_reply_add_error(&reader->body, (struct json){reader->own_id.data, reader->own_id.length},
                        RPC_INTERNAL_ERROR, cause);
    buffer_release(&reader->own_id);
    request->reader_with_gate = reader;
    gate_from_server(&request->session->gate, &request->route, reader->body.data, reader->body.length);
}

/* A call that the upstream never received, or turned away, ends as "rpc_error", which refunds its amounts. */
static void end_reader(struct upstream_request *request, struct response_reader *reader)
{
    bool turned_away = !reader->response->request_sent || reader->response->status / 100 == 3 ||
                       reader->response->status / 100 == 4;

    TAILQ_REMOVE(&request->readers, reader, entry);
    free(request->failure);
    request->failure = reader->failure ? memory_copy(reader->failure) : NULL;
    request->status = reader->response->status;
    /* A stream that the gate could not read is not resumed, because the same event would come again. */
    if (reader->failure && !reader->response->failure)
        free(TAKE(request->last_event_id));
    /* When one connection breaks, the idle ones are unlikely to be better. */
    if (reader->response->failure)
        http_client_close_idle(request->session->http);
    if (TAILQ_EMPTY(&request->readers) && !upstream_request_is_resumable(request) &&
        find_rpc(request, request_awaits_reply)) {
        CLEANUP(freep) char *cause = response_reader_explain(reader);

        fail_rpcs(request, turned_away && !request->last_event_id ? "rpc_error" : "error", cause);
    }
    response_reader_free(reader);
}

static bool is_full(struct upstream_request *request)
{
    return request->reader_with_gate || request->message_with_gate ||
           (request->handlers->is_full && request->handlers->is_full(request));
}

static void pump_reader(struct upstream_request *request, struct response_reader *reader)
{
    if (!reader->head_handled && reader->response->status) {
        if (renewal_intercept(request, reader))
            return;
        reader->head_handled = true;
        upstream_session_observe_head(request, reader);
        if (request->handlers->head)
            request->handlers->head(request, reader);
    }
    while (!is_full(request) && response_reader_next(reader))
        take_piece(request, reader);
    if (!request->reader_with_gate && reader->finished && reader->own_id.length)
        fail_own_request(request, reader);
    if (!request->reader_with_gate && reader->finished)
        end_reader(request, reader);
}

/* How long to read on when no client waits for a reply. A late reply may still name a sandbox to destroy. */
static int64_t linger_ms(const struct upstream_request *request)
{
    struct json id = {request->id.data, request->id.length};

    if (!id.length || sandbox_tracker_awaits(request->session->gate.tracker, &request->route, id))
        return DESTROY_CALL_TIMEOUT_MS;
    return request->upstream_replied ? LINGER_MS : 0;
}

static void linger(struct upstream_request *request)
{
    int64_t now = clock_monotonic();
    bool unwanted = request->long_lived && request->handlers == &no_handlers;

    if (!request->linger_deadline)
        request->linger_deadline = now + linger_ms(request);
    if (unwanted || now >= request->linger_deadline)
        drop_readers(request);
    else
        evtimer_add(request->wake, CLOCK_DELAY(request->linger_deadline - now));
}

static void report_end(struct upstream_request *request)
{
    bool reported = request->end_reported;

    request->end_reported = true;
    if (!reported && request->handlers->ended)
        request->handlers->ended(request);
}

static void upstream_request_free(struct upstream_request *request)
{
    fail_rpcs(request, "error", NULL);
    drop_readers(request);
    TAILQ_REMOVE(&request->session->requests, request, entry);
    evhttp_clear_headers(&request->headers);
    event_free(request->wake);
    buffer_release(&request->id);
    free(request->authorization);
    free(request->last_event_id);
    free(request->failure);
    free(request);
}

static void proceed(struct upstream_request *request)
{
    TAILQ_FOREACH_SAFE(reader, &request->readers, entry)
        pump_reader(request, reader);
    if (!request->message_with_gate && request->handlers->idle)
        request->handlers->idle(request);
    if (request == request->session->own_request || upstream_request_is_busy(request))
        return;
    if (!find_rpc(request, is_open) && !TAILQ_EMPTY(&request->readers) &&
        (!request->long_lived || request->handlers == &no_handlers))
        linger(request);
    if (TAILQ_EMPTY(&request->readers) || (request->gate_answered && !find_rpc(request, is_open)))
        report_end(request);
    if (request->handlers == &no_handlers && TAILQ_EMPTY(&request->readers) && !find_rpc(request, is_open))
        upstream_request_free(request);
}

DEFINE_CALLBACK(on_wake, proceed)

struct upstream_request *upstream_request_new(struct upstream_session *session,
                                              const struct upstream_request_handlers *handlers, void *owner)
{
    struct upstream_request *request = memory_new(1, sizeof(*request));

    *request = (struct upstream_request){
        .route = {to_server, to_client, client_done, server_done, .released = released},
        .session = session,
        .handlers = handlers ?: &no_handlers,
        .owner = owner,
        .wake = timer_new(session->gate.base, on_wake, request),
    };
    TAILQ_INIT(&request->headers);
    TAILQ_INIT(&request->readers);
    TAILQ_INSERT_HEAD(&session->requests, request, entry);
    return request;
}

static enum upstream_message_kind kind_of(const struct upstream_request *request, struct json method)
{
    /* Clients that share an upstream session must not be put into a session that one of them opens. */
    if (!request->route.scope && lenient_string_is(method, "initialize"))
        return UPSTREAM_MESSAGE_INITIALIZE;
    if (lenient_string_is(method, "notifications/initialized"))
        return UPSTREAM_MESSAGE_INITIALIZED;
    if (!method.length || lenient_string_is(method, "notifications/cancelled"))
        return UPSTREAM_MESSAGE_SESSION_BOUND;
    return UPSTREAM_MESSAGE_OTHER;
}

void upstream_request_post(struct upstream_request *request, const char *bytes, size_t length)
{
    static const char *const names[] = {"method", "id"};
    struct json values[ARRAY_SIZE(names)] = {0};
    struct json text = lenient_trim(bytes, length);

    if (lenient_members(text, names, values, ARRAY_SIZE(names)) && values[0].length)
        buffer_add(&request->id, values[1].start, values[1].length);
    request->kind = lenient_opens(text, '[') ? UPSTREAM_MESSAGE_OTHER : kind_of(request, values[0]);
    for (struct json item = {0}; lenient_opens(text, '[') && lenient_next(text, &item);) {
        if (kind_of(request, lenient_member(item, "method")) == UPSTREAM_MESSAGE_SESSION_BOUND)
            request->kind = UPSTREAM_MESSAGE_SESSION_BOUND;
    }
    request->message_with_gate = true;
    if (!values[0].length &&
        !server_requests_take_reply(&request->session->renewal.server_requests, values[1])) {
        log_notice("dropped a reply of the client's, which may be meant for a session that the upstream has "
                   "forgotten");
        client_done(&request->route);
        return;
    }
    gate_from_client(&request->session->gate, &request->route, bytes, length);
}

void upstream_request_fetch(struct upstream_request *request, const char *method)
{
    request->long_lived = !upstream_request_awaits_reply(request);
    send_upstream(request, method, NULL, 0);
}

void upstream_request_detach(struct upstream_request *request)
{
    request->handlers = &no_handlers;
    request->owner = NULL;
    upstream_request_wake(request);
}

void upstream_request_destroy(struct upstream_request *request, const char *cause)
{
    fail_rpcs(request, "cancelled", cause);
    drop_readers(request);
    free(request->failure);
    request->failure = memory_copy(cause);
    request->status = 0;
    request->end_reported = false;
    report_end(request);
    upstream_request_free(request);
}
