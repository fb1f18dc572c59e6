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

static const struct trip_handlers no_handlers;

void trip_wake(struct trip *trip)
{
    event_active(trip->wake, EV_TIMEOUT, 0);
}

static void on_changed(void *trip)
{
    trip_wake(trip);
}

static void add_leg(struct trip *trip, const char *method, const char *bytes, size_t length)
{
    struct leg *leg = leg_new(liaison_fetch(trip, method, (struct json){bytes, length}, on_changed));

    if (trip == trip->liaison->own) {
        struct json id = lenient_member(lenient_trim(bytes, length), "id");

        buffer_add(&leg->own_id, id.start, id.length);
    }
    TAILQ_INSERT_TAIL(&trip->legs, leg, entry);
    trip->told = false;
    trip->deadline = 0;
}

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    (void)has_call;
    add_leg((struct trip *)route, "POST", bytes, length);
}

static void deliver(struct trip *trip, const struct leg *leg, const char *bytes, size_t length)
{
    if (trip->handlers->deliver)
        trip->handlers->deliver(trip, leg, bytes, length);
    else if (!leg && trip->liaison->stray)
        trip->liaison->stray(trip->liaison, bytes, length);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct trip *trip = (struct trip *)route;

    trip->passed |= !own;
    trip->spoke |= own;
    deliver(trip, own ? NULL : trip->speaking, bytes, length);
    trip_wake(trip);
}

static void client_done(struct route *route)
{
    struct trip *trip = (struct trip *)route;

    trip->with_gate = false;
    if (trip->handlers->taken)
        trip->handlers->taken(trip);
    trip_wake(trip);
}

/* The client still needs the id of an event whose message was dropped. */
static void server_done(struct route *route)
{
    struct trip *trip = (struct trip *)route;
    struct leg *leg = TAKE(trip->speaking);

    if (!trip->passed && leg_is_stream(leg))
        deliver(trip, leg, NULL, 0);
    /* This frees the event now, because the next is not read while the client lags. */
    sse_feed(&leg->sse, "", 0);
    trip_wake(trip);
}

static void released(struct route *route)
{
    trip_wake((struct trip *)route);
}

static bool is_open(const struct request *request)
{
    return request->state != REQUEST_ABANDONED;
}

static bool is_forwarded(const struct request *request)
{
    return request->state == REQUEST_FORWARDED;
}

static bool is_forwarded_or_aside(const struct request *request)
{
    return is_forwarded(request) || request->state == REQUEST_ASIDE;
}

static bool is_held(const struct request *request)
{
    return !request_awaits_reply(request);
}

static struct request *find(const struct trip *trip, bool (*test)(const struct request *request))
{
    struct request *request = LIST_FIRST(&trip->route.requests);

    while (request && !test(request))
        request = LIST_NEXT(request, route_entry);
    return request;
}

bool trip_awaits_reply(const struct trip *trip)
{
    return find(trip, is_forwarded);
}

bool trip_is_busy(const struct trip *trip)
{
    return trip->with_gate || trip->speaking || find(trip, is_held);
}

bool trip_is_resumable(const struct trip *trip)
{
    return trip->last_event_id && trip->liaison->session_id && trip->status / 100 <= 2;
}

void trip_cancel(struct trip *trip)
{
    for (struct request *request; (request = find(trip, is_forwarded_or_aside));)
        request_cancel(request);
}

static void fail_requests(struct trip *trip, const char *outcome, const char *cause)
{
    CLEANUP(freep) char *text = cause ? memory_format("forkfence: %s", cause) : NULL;

    for (struct request *request; (request = find(trip, request_awaits_reply));)
        request_fail(request, outcome, text);
}

void trip_fail(struct trip *trip, const char *cause)
{
    fail_requests(trip, "error", cause);
}

static void drop_legs(struct trip *trip)
{
    TAILQ_FOREACH_SAFE(leg, &trip->legs, entry)
        leg_free(leg);
    TAILQ_INIT(&trip->legs);
}

void trip_park(struct trip *trip)
{
    if (trip->speaking)
        return;
    drop_legs(trip);
    trip_wake(trip);
}

static void take_piece(struct trip *trip, struct leg *leg)
{
    const struct sse_event *event = leg_is_stream(leg) ? &leg->sse.event : NULL;
    const struct buffer *piece = event ? &event->data : &leg->body;

    if (event && event->has_id) {
        free(trip->last_event_id);
        trip->last_event_id = event->id.length ? memory_copy(event->id.data) : NULL;
    }
    if (event && event->retry)
        trip->retry = event->retry;
    if (!piece->length) {
        deliver(trip, leg, event ? NULL : "", 0);
        return;
    }

    struct json text = lenient_trim(piece->data, piece->length);

    if (liaison_hear_server(trip, text) && leg_holds_message(leg, text)) {
        trip->replied = true;
        buffer_release(&leg->own_id);
    }
    trip->speaking = leg;
    trip->passed = false;
    gate_from_server(&trip->liaison->gate, &trip->route, piece->data, piece->length);
}

/* The gate's own requests are not among its `requests`, so they fail by way of a reply. */
static void fail_own(struct trip *trip, struct leg *leg)
{
    CLEANUP(freep) char *cause = leg_explain(leg);

    buffer_release(&leg->body);
    own_reply_add_error(&leg->body, (struct json){leg->own_id.data, leg->own_id.length}, RPC_INTERNAL_ERROR,
                     cause);
    buffer_release(&leg->own_id);
    trip->speaking = leg;
    gate_from_server(&trip->liaison->gate, &trip->route, leg->body.data, leg->body.length);
}

/* A request that the upstream never had, or turned away, is refunded as if it had had an error. */
static void end_leg(struct trip *trip, struct leg *leg)
{
    bool unheard = !leg->fetch->sent || leg->fetch->status / 100 == 3 || leg->fetch->status / 100 == 4;

    TAILQ_REMOVE(&trip->legs, leg, entry);
    free(trip->failure);
    trip->failure = leg->failure ? memory_copy(leg->failure) : NULL;
    trip->status = leg->fetch->status;
    /* What the gate could not read would only come again. */
    if (leg->failure && !leg->fetch->failure)
        free(TAKE(trip->last_event_id));
    liaison_hear_end(trip->liaison, leg);
    if (TAILQ_EMPTY(&trip->legs) && !trip_is_resumable(trip) && find(trip, request_awaits_reply)) {
        CLEANUP(freep) char *cause = leg_explain(leg);

        fail_requests(trip, unheard && !trip->last_event_id ? "rpc_error" : "error", cause);
    }
    leg_free(leg);
}

static bool is_full(struct trip *trip)
{
    return trip->speaking || trip->with_gate || (trip->handlers->is_full && trip->handlers->is_full(trip));
}

static void pump_leg(struct trip *trip, struct leg *leg)
{
    if (!leg->announced && leg->fetch->status) {
        leg->announced = true;
        liaison_hear_head(trip, leg);
        if (trip->handlers->head)
            trip->handlers->head(trip, leg);
    }
    while (!is_full(trip) && leg_next(leg))
        take_piece(trip, leg);
    if (!trip->speaking && leg->finished && leg->own_id.length)
        fail_own(trip, leg);
    if (!trip->speaking && leg->finished)
        end_leg(trip, leg);
}

/* How long to read on when no request is open. A late reply may yet name a sandbox. */
static int64_t timeout_ms(const struct trip *trip)
{
    struct json id = {trip->id.data, trip->id.length};

    if (!id.length || warden_awaits(trip->liaison->gate.warden, &trip->route, id))
        return DESTROY_CALL_TIMEOUT_MS;
    return trip->replied ? LINGER : 0;
}

static void expire_legs(struct trip *trip)
{
    int64_t now = clock_monotonic();
    bool unwanted = trip->lasting && trip->handlers == &no_handlers;

    if (!trip->deadline)
        trip->deadline = now + timeout_ms(trip);
    if (unwanted || now >= trip->deadline)
        drop_legs(trip);
    else
        evtimer_add(trip->wake, CLOCK_DELAY(trip->deadline - now));
}

static void tell_end(struct trip *trip)
{
    bool told = trip->told;

    trip->told = true;
    if (!told && trip->handlers->ended)
        trip->handlers->ended(trip);
}

static void trip_free(struct trip *trip)
{
    fail_requests(trip, "error", NULL);
    drop_legs(trip);
    LIST_REMOVE(trip, entry);
    evhttp_clear_headers(&trip->headers);
    event_free(trip->wake);
    buffer_release(&trip->id);
    free(trip->last_event_id);
    free(trip->failure);
    free(trip);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct trip *trip = context;

    (void)fd, (void)what;
    TAILQ_FOREACH_SAFE(leg, &trip->legs, entry)
        pump_leg(trip, leg);
    if (!trip->with_gate && trip->handlers->idle)
        trip->handlers->idle(trip);
    if (trip == trip->liaison->own || trip_is_busy(trip))
        return;
    if (!find(trip, is_open) && !TAILQ_EMPTY(&trip->legs) &&
        (!trip->lasting || trip->handlers == &no_handlers))
        expire_legs(trip);
    if (TAILQ_EMPTY(&trip->legs) || (trip->spoke && !find(trip, is_open)))
        tell_end(trip);
    if (trip->handlers == &no_handlers && TAILQ_EMPTY(&trip->legs) && !find(trip, is_open))
        trip_free(trip);
}

struct trip *trip_new(struct liaison *liaison, const struct trip_handlers *handlers, void *owner)
{
    struct trip *trip = memory_new(1, sizeof(*trip));

    *trip = (struct trip){
        .route = {to_server, to_client, client_done, server_done, .released = released},
        .liaison = liaison,
        .handlers = handlers ?: &no_handlers,
        .owner = owner,
        .wake = evtimer_new(liaison->gate.base, on_wake, trip),
    };
    TAILQ_INIT(&trip->headers);
    TAILQ_INIT(&trip->legs);
    LIST_INSERT_HEAD(&liaison->trips, trip, entry);
    return trip;
}

void trip_post(struct trip *trip, const char *bytes, size_t length)
{
    static const char *const names[] = {"method", "id"};
    struct json values[ARRAY_SIZE(names)] = {0};

    if (lenient_members(lenient_trim(bytes, length), names, values, ARRAY_SIZE(names)) && values[0].length)
        buffer_add(&trip->id, values[1].start, values[1].length);
    /* Clients that share a liaison must not be put into a session that one of them opens. */
    trip->initializes = !trip->route.scope && lenient_string_is(values[0], "initialize");
    trip->with_gate = true;
    gate_from_client(&trip->liaison->gate, &trip->route, bytes, length);
}

void trip_fetch(struct trip *trip, const char *method)
{
    trip->lasting = !trip_awaits_reply(trip);
    add_leg(trip, method, NULL, 0);
}

void trip_detach(struct trip *trip)
{
    trip->handlers = &no_handlers;
    trip->owner = NULL;
    trip_wake(trip);
}

void trip_destroy(struct trip *trip, const char *cause)
{
    fail_requests(trip, "cancelled", cause);
    drop_legs(trip);
    free(trip->failure);
    trip->failure = memory_copy(cause);
    trip->status = 0;
    trip->told = false;
    tell_end(trip);
    trip_free(trip);
}
