#include "transport/upstream/request.h"

#include <event2/http.h>

#include "base/clock.h"
#include "gate/sandboxes/destroy.h"
#include "gate/sandboxes/tracker.h"
#include "mcp/own_reply.h"
#include "transport/upstream/session.h"

enum {
    LINGER = 1000, /* for the end of an answer that has its reply, which saves its connection */
};

static const struct upstream_request_handlers no_handlers;

void upstream_request_wake(struct upstream_request *upstream_request)
{
    event_active(upstream_request->wake, EV_TIMEOUT, 0);
}

static void on_changed(void *upstream_request)
{
    upstream_request_wake(upstream_request);
}

static void add_response_reader(struct upstream_request *upstream_request, const char *method,
                                const char *bytes, size_t length)
{
    struct reader *reader = response_reader_new(
        upstream_session_fetch(upstream_request, method, (struct json){bytes, length}, on_changed));

    if (upstream_request == upstream_request->upstream->own) {
        struct json id = lenient_member(lenient_trim(bytes, length), "id");

        buffer_add(&reader->own_id, id.start, id.length);
    }
    TAILQ_INSERT_TAIL(&upstream_request->readers, reader, entry);
    upstream_request->told = false;
    upstream_request->deadline = 0;
}

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    (void)has_call;
    add_response_reader((struct upstream_request *)route, "POST", bytes, length);
}

static void deliver(struct upstream_request *upstream_request, const struct reader *reader, const char *bytes,
                    size_t length)
{
    if (upstream_request->handlers->deliver)
        upstream_request->handlers->deliver(upstream_request, reader, bytes, length);
    else if (!reader && upstream_request->upstream->undelivered)
        upstream_request->upstream->undelivered(upstream_request->upstream, bytes, length);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct upstream_request *upstream_request = (struct upstream_request *)route;

    upstream_request->passed |= !own;
    upstream_request->sent_to_client |= own;
    deliver(upstream_request, own ? NULL : upstream_request->reader_with_gate, bytes, length);
    upstream_request_wake(upstream_request);
}

static void client_done(struct route *route)
{
    struct upstream_request *upstream_request = (struct upstream_request *)route;

    upstream_request->with_gate = false;
    if (upstream_request->handlers->taken)
        upstream_request->handlers->taken(upstream_request);
    upstream_request_wake(upstream_request);
}

/* The client still needs the id of an event whose message was dropped. */
static void server_done(struct route *route)
{
    struct upstream_request *upstream_request = (struct upstream_request *)route;
    struct reader *reader = TAKE(upstream_request->reader_with_gate);

    if (!upstream_request->passed && response_reader_is_stream(reader))
        deliver(upstream_request, reader, NULL, 0);
    /* This frees the event now, because the next is not read while the client lags. */
    sse_feed(&reader->sse, "", 0);
    upstream_request_wake(upstream_request);
}

static void released(struct route *route)
{
    upstream_request_wake((struct upstream_request *)route);
}

static bool is_open(const struct request *request)
{
    return request->state != REQUEST_ABANDONED;
}

static bool is_forwarded(const struct request *request)
{
    return request->state == REQUEST_FORWARDED;
}

static bool is_forwarded_or_queued(const struct request *request)
{
    return is_forwarded(request) || request->state == REQUEST_QUEUED;
}

static bool is_held(const struct request *request)
{
    return !request_awaits_reply(request);
}

static struct request *find(const struct upstream_request *upstream_request,
                            bool (*test)(const struct request *request))
{
    struct request *request = LIST_FIRST(&upstream_request->route.requests);

    while (request && !test(request))
        request = LIST_NEXT(request, route_entry);
    return request;
}

bool upstream_request_awaits_reply(const struct upstream_request *upstream_request)
{
    return find(upstream_request, is_forwarded);
}

bool upstream_request_is_busy(const struct upstream_request *upstream_request)
{
    return upstream_request->with_gate || upstream_request->reader_with_gate ||
           find(upstream_request, is_held);
}

bool upstream_request_is_resumable(const struct upstream_request *upstream_request)
{
    return upstream_request->last_event_id && upstream_request->upstream->session_id &&
           upstream_request->status / 100 <= 2;
}

void upstream_request_cancel(struct upstream_request *upstream_request)
{
    for (struct request *request; (request = find(upstream_request, is_forwarded_or_queued));)
        request_cancel(request);
}

static void fail_requests(struct upstream_request *upstream_request, const char *outcome, const char *cause)
{
    CLEANUP(freep) char *text = cause ? memory_format("forkfence: %s", cause) : NULL;

    for (struct request *request; (request = find(upstream_request, request_awaits_reply));)
        request_fail(request, outcome, text);
}

void upstream_request_fail(struct upstream_request *upstream_request, const char *cause)
{
    fail_requests(upstream_request, "error", cause);
}

static void drop_readers(struct upstream_request *upstream_request)
{
    TAILQ_FOREACH_SAFE(reader, &upstream_request->readers, entry)
        response_reader_free(reader);
    TAILQ_INIT(&upstream_request->readers);
}

void upstream_request_park(struct upstream_request *upstream_request)
{
    if (upstream_request->reader_with_gate)
        return;
    drop_readers(upstream_request);
    upstream_request_wake(upstream_request);
}

static void take_piece(struct upstream_request *upstream_request, struct reader *reader)
{
    const struct sse_event *event = response_reader_is_stream(reader) ? &reader->sse.event : NULL;
    const struct buffer *piece = event ? &event->data : &reader->body;

    if (event && event->has_id) {
        free(upstream_request->last_event_id);
        upstream_request->last_event_id = event->id.length ? memory_copy(event->id.data) : NULL;
    }
    if (event && event->retry)
        upstream_request->retry = event->retry;
    if (!piece->length) {
        deliver(upstream_request, reader, event ? NULL : "", 0);
        return;
    }

    struct json text = lenient_trim(piece->data, piece->length);

    if (upstream_session_hear_server(upstream_request, text) && response_reader_holds_message(reader, text)) {
        upstream_request->replied = true;
        buffer_release(&reader->own_id);
    }
    upstream_request->reader_with_gate = reader;
    upstream_request->passed = false;
    gate_from_server(&upstream_request->upstream->gate, &upstream_request->route, piece->data, piece->length);
}

/* The gate's own requests are not among its `requests`, so they fail by way of a reply. */
static void fail_own(struct upstream_request *upstream_request, struct reader *reader)
{
    CLEANUP(freep) char *cause = response_reader_explain(reader);

    buffer_release(&reader->body);
    own_reply_add_error(&reader->body, (struct json){reader->own_id.data, reader->own_id.length},
                        RPC_INTERNAL_ERROR, cause);
    buffer_release(&reader->own_id);
    upstream_request->reader_with_gate = reader;
    gate_from_server(&upstream_request->upstream->gate, &upstream_request->route, reader->body.data,
                     reader->body.length);
}

/* A request that the upstream never had, or turned away, is refunded as if it had had an error. */
static void end_response_reader(struct upstream_request *upstream_request, struct reader *reader)
{
    bool unheard =
        !reader->fetch->sent || reader->fetch->status / 100 == 3 || reader->fetch->status / 100 == 4;

    TAILQ_REMOVE(&upstream_request->readers, reader, entry);
    free(upstream_request->failure);
    upstream_request->failure = reader->failure ? memory_copy(reader->failure) : NULL;
    upstream_request->status = reader->fetch->status;
    /* What the gate could not read would only come again. */
    if (reader->failure && !reader->fetch->failure)
        free(TAKE(upstream_request->last_event_id));
    upstream_session_hear_end(upstream_request->upstream, reader);
    if (TAILQ_EMPTY(&upstream_request->readers) && !upstream_request_is_resumable(upstream_request) &&
        find(upstream_request, request_awaits_reply)) {
        CLEANUP(freep) char *cause = response_reader_explain(reader);

        fail_requests(upstream_request, unheard && !upstream_request->last_event_id ? "rpc_error" : "error",
                      cause);
    }
    response_reader_free(reader);
}

static bool is_full(struct upstream_request *upstream_request)
{
    return upstream_request->reader_with_gate || upstream_request->with_gate ||
           (upstream_request->handlers->is_full && upstream_request->handlers->is_full(upstream_request));
}

static void pump_response_reader(struct upstream_request *upstream_request, struct reader *reader)
{
    if (!reader->announced && reader->fetch->status) {
        reader->announced = true;
        upstream_session_hear_head(upstream_request, reader);
        if (upstream_request->handlers->head)
            upstream_request->handlers->head(upstream_request, reader);
    }
    while (!is_full(upstream_request) && response_reader_next(reader))
        take_piece(upstream_request, reader);
    if (!upstream_request->reader_with_gate && reader->finished && reader->own_id.length)
        fail_own(upstream_request, reader);
    if (!upstream_request->reader_with_gate && reader->finished)
        end_response_reader(upstream_request, reader);
}

/* How long to read on when no request is open. A late reply may yet name a sandbox. */
static int64_t timeout_ms(const struct upstream_request *upstream_request)
{
    struct json id = {upstream_request->id.data, upstream_request->id.length};

    if (!id.length ||
        sandbox_tracker_awaits(upstream_request->upstream->gate.tracker, &upstream_request->route, id))
        return DESTROY_CALL_TIMEOUT_MS;
    return upstream_request->replied ? LINGER : 0;
}

static void expire_readers(struct upstream_request *upstream_request)
{
    int64_t now = clock_monotonic();
    bool unwanted = upstream_request->long_lived && upstream_request->handlers == &no_handlers;

    if (!upstream_request->deadline)
        upstream_request->deadline = now + timeout_ms(upstream_request);
    if (unwanted || now >= upstream_request->deadline)
        drop_readers(upstream_request);
    else
        evtimer_add(upstream_request->wake, CLOCK_DELAY(upstream_request->deadline - now));
}

static void tell_end(struct upstream_request *upstream_request)
{
    bool told = upstream_request->told;

    upstream_request->told = true;
    if (!told && upstream_request->handlers->ended)
        upstream_request->handlers->ended(upstream_request);
}

static void upstream_request_free(struct upstream_request *upstream_request)
{
    fail_requests(upstream_request, "error", NULL);
    drop_readers(upstream_request);
    LIST_REMOVE(upstream_request, entry);
    evhttp_clear_headers(&upstream_request->headers);
    event_free(upstream_request->wake);
    buffer_release(&upstream_request->id);
    free(upstream_request->last_event_id);
    free(upstream_request->failure);
    free(upstream_request);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct upstream_request *upstream_request = context;

    (void)fd, (void)what;
    TAILQ_FOREACH_SAFE(reader, &upstream_request->readers, entry)
        pump_response_reader(upstream_request, reader);
    if (!upstream_request->with_gate && upstream_request->handlers->idle)
        upstream_request->handlers->idle(upstream_request);
    if (upstream_request == upstream_request->upstream->own || upstream_request_is_busy(upstream_request))
        return;
    if (!find(upstream_request, is_open) && !TAILQ_EMPTY(&upstream_request->readers) &&
        (!upstream_request->long_lived || upstream_request->handlers == &no_handlers))
        expire_readers(upstream_request);
    if (TAILQ_EMPTY(&upstream_request->readers) ||
        (upstream_request->sent_to_client && !find(upstream_request, is_open)))
        tell_end(upstream_request);
    if (upstream_request->handlers == &no_handlers && TAILQ_EMPTY(&upstream_request->readers) &&
        !find(upstream_request, is_open))
        upstream_request_free(upstream_request);
}

struct upstream_request *upstream_request_new(struct upstream *upstream,
                                              const struct upstream_request_handlers *handlers, void *owner)
{
    struct upstream_request *upstream_request = memory_new(1, sizeof(*upstream_request));

    *upstream_request = (struct upstream_request){
        .route = {to_server, to_client, client_done, server_done, .released = released},
        .upstream = upstream,
        .handlers = handlers ?: &no_handlers,
        .owner = owner,
        .wake = evtimer_new(upstream->gate.base, on_wake, upstream_request),
    };
    TAILQ_INIT(&upstream_request->headers);
    TAILQ_INIT(&upstream_request->readers);
    LIST_INSERT_HEAD(&upstream->upstream_requests, upstream_request, entry);
    return upstream_request;
}

void upstream_request_post(struct upstream_request *upstream_request, const char *bytes, size_t length)
{
    static const char *const names[] = {"method", "id"};
    struct json values[ARRAY_SIZE(names)] = {0};

    if (lenient_members(lenient_trim(bytes, length), names, values, ARRAY_SIZE(names)) && values[0].length)
        buffer_add(&upstream_request->id, values[1].start, values[1].length);
    /* Clients that share an upstream session must not be put into a session that one of them opens. */
    upstream_request->initializes =
        !upstream_request->route.scope && lenient_string_is(values[0], "initialize");
    upstream_request->with_gate = true;
    gate_from_client(&upstream_request->upstream->gate, &upstream_request->route, bytes, length);
}

void upstream_request_fetch(struct upstream_request *upstream_request, const char *method)
{
    upstream_request->long_lived = !upstream_request_awaits_reply(upstream_request);
    add_response_reader(upstream_request, method, NULL, 0);
}

void upstream_request_detach(struct upstream_request *upstream_request)
{
    upstream_request->handlers = &no_handlers;
    upstream_request->owner = NULL;
    upstream_request_wake(upstream_request);
}

void upstream_request_destroy(struct upstream_request *upstream_request, const char *cause)
{
    fail_requests(upstream_request, "cancelled", cause);
    drop_readers(upstream_request);
    free(upstream_request->failure);
    upstream_request->failure = memory_copy(cause);
    upstream_request->status = 0;
    upstream_request->told = false;
    tell_end(upstream_request);
    upstream_request_free(upstream_request);
}
