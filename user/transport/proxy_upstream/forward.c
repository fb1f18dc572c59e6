#include "transport/proxy_upstream/forward.h"

#include <event2/http.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/reply.h"

enum {
    MAX_STRAYS = 64 << 10,
    MAX_RESUMPTIONS = 3,
    LONG_MESSAGE_BYTES = 256 << 10,
    MAX_PARTIAL_BYTES = 16 << 20, /* of one seat's long messages, past which they are read one at a time */
};

struct carriage {
    struct berth *berth;
    struct visit *visit;
    struct trip *trip;
    int status; /* of a whole answer that waits for the trip's end, or 0 */
    char *type;
    struct buffer answer;
    int resumptions;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

/* Never the client's credentials, nor what it says of where it comes from. */
static void pass_request_headers(const struct exchange *exchange, struct evkeyvalq *headers)
{
    static const char *const passed[] = {"Accept",        "Mcp-Method",  "Mcp-Name",   PROXY_VERSION_HEADER,
                                         "Last-Event-ID", "traceparent", "tracestate", NULL};

    for (const struct field *field = exchange->fields; field && field->name; field++) {
        if (is_among(field->name, passed) ||
            strncasecmp(field->name, "Mcp-Param-", strlen("Mcp-Param-")) == 0)
            evhttp_add_header(headers, field->name, field->value);
    }
    if (!exchange_header(exchange, "Accept"))
        evhttp_add_header(headers, "Accept", "*/*");
}

static void write_event(struct exchange *exchange, const struct sse_event *event, struct json text)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    sse_add_event(&out, event ?: &(struct sse_event){0}, text.start, text.length);
    exchange_write(exchange, out.data, out.length);
}

static void begin_stream(struct carriage *carriage)
{
    struct exchange *exchange = carriage->visit->exchange;
    struct buffer *strays = &carriage->berth->strays;

    if (exchange->begun)
        return;
    exchange_add_header(exchange, "Cache-Control", "no-cache, no-transform");
    exchange_add_header(exchange, "X-Accel-Buffering", "no");
    exchange_begin(exchange, STATUS_OK, "text/event-stream");
    if (carriage->visit->verb == VISIT_GET) {
        exchange_write(exchange, strays->data, strays->length);
        buffer_release(strays);
    }
}

void carriage_take_stray(struct liaison *liaison, const char *bytes, size_t length)
{
    struct berth *berth = liaison->owner;
    struct json text = lenient_trim(bytes, length);
    const struct trip *trip;

    if (!liaison->session_id || lenient_member(text, "method").length)
        return;
    LIST_FOREACH(trip, &liaison->trips, entry) {
        const struct visit *visit = trip->owner ? ((struct carriage *)trip->owner)->visit : NULL;

        if (visit && visit->verb == VISIT_GET && visit->exchange->begun && !visit->exchange->gone) {
            write_event(visit->exchange, NULL, text);
            return;
        }
    }
    if (berth->strays.length + length <= MAX_STRAYS)
        sse_add_event(&berth->strays, &(struct sse_event){0}, text.start, text.length);
}

static void on_head(struct trip *trip, const struct leg *leg)
{
    static const char *const passed[] = {"Allow", "Retry-After", NULL};
    struct carriage *carriage = trip->owner;
    struct exchange *exchange = carriage->visit->exchange;
    struct seat *seat = &carriage->berth->seat;
    const struct evkeyval *header;

    if (exchange->begun)
        return;
    if (trip->initializes && trip->liaison->session_id && !seat->id && !seat->ending)
        (void)seat_name(seat, NULL);
    if (seat->id && evhttp_find_header(&leg->fetch->headers, LIAISON_SESSION_HEADER))
        exchange_add_header(exchange, PROXY_SESSION_HEADER, seat->id);
    TAILQ_FOREACH(header, &leg->fetch->headers, next) {
        if (is_among(header->key, passed))
            exchange_add_header(exchange, header->key, header->value);
    }
    if (leg_is_stream(leg))
        begin_stream(carriage);
}

static void keep_answer(struct carriage *carriage, int status, const char *type, struct json text)
{
    carriage->status = status;
    free(carriage->type);
    carriage->type = type ? memory_copy(type) : NULL;
    buffer_resize(&carriage->answer, 0);
    buffer_add(&carriage->answer, text.start, text.length);
}

/* The client would take such an answer to be about the proxy. */
static bool is_misleading(int status)
{
    return status == STATUS_UNAUTHORIZED || status / 100 == 3;
}

static void take_own(struct carriage *carriage, struct json text)
{
    const struct trip *trip = carriage->trip;
    struct exchange *exchange = carriage->visit->exchange;
    bool is_batch = lenient_opens(text, '[');
    bool is_news = !is_batch && lenient_member(text, "method").length;
    int status = trip->failure || trip->status              ? STATUS_BAD_GATEWAY
                 : lenient_opens(lenient_member(text, "id"), 'n') ? STATUS_BAD_REQUEST
                                                            : STATUS_OK;

    if (is_news && visit_takes_stream(carriage->visit))
        begin_stream(carriage);
    if (exchange->begun)
        write_event(exchange, NULL, text);
    else if (!is_news && (is_batch || carriage->status < STATUS_BAD_REQUEST))
        keep_answer(carriage, is_batch ? STATUS_OK : status, "application/json", text);
}

static void on_deliver(struct trip *trip, const struct leg *leg, const char *bytes, size_t length)
{
    struct carriage *carriage = trip->owner;
    struct exchange *exchange = carriage->visit->exchange;
    struct json text = bytes ? lenient_trim(bytes, length) : (struct json){0};

    if (trip->initializes && trip->liaison->version && !carriage->berth->seat.version)
        carriage->berth->seat.version = memory_copy(trip->liaison->version);
    tenure_hear(carriage->berth->tenure, carriage->visit->grant, text);
    if (!leg)
        take_own(carriage, text);
    else if (leg_is_stream(leg))
        write_event(exchange, &leg->sse.event, bytes || !leg->sse.event.has_id ? text : (struct json){"", 0});
    else if (exchange->begun && leg_holds_message(leg, text))
        write_event(exchange, NULL, text);
    else if (!carriage->answer.length && !is_misleading(leg->fetch->status))
        keep_answer(carriage, leg->fetch->status, evhttp_find_header(&leg->fetch->headers, "Content-Type"),
                    (struct json){bytes, length});
}

/* The bytes that have come of messages that are not yet whole. */
static size_t partial_size(const struct trip *trip)
{
    const struct leg *leg;
    size_t size = 0;

    TAILQ_FOREACH(leg, &trip->legs, entry) {
        if (!leg->finished && leg->sse.state == SSE_PARTIAL)
            size += leg->body.length + leg->sse.size;
    }
    return size;
}

/* Replies that were read side by side would all be in memory before the first was found to lie unread. */
static bool must_wait_for_longer(const struct trip *trip, size_t own)
{
    const struct trip *other;
    size_t total = 0;
    bool has_longer = false;

    LIST_FOREACH(other, &trip->liaison->trips, entry) {
        size_t size = partial_size(other);

        total += size;
        has_longer |= size > own;
    }
    return has_longer && total > MAX_PARTIAL_BYTES;
}

static bool is_full(struct trip *trip)
{
    const struct carriage *carriage = trip->owner;
    size_t size = partial_size(trip);

    if (size > LONG_MESSAGE_BYTES &&
        (seat_is_backed_up(&carriage->berth->seat) || must_wait_for_longer(trip, size))) {
        evtimer_add(trip->wake, CLOCK_DELAY(SEAT_BACKED_UP_INTERVAL_MS));
        return true;
    }
    return exchange_is_full(carriage->visit->exchange);
}

static void answer(const struct carriage *carriage)
{
    const struct trip *trip = carriage->trip;
    struct exchange *exchange = carriage->visit->exchange;

    if (exchange->begun || exchange->gone)
        exchange_end(exchange);
    else if (carriage->status)
        exchange_reply(exchange, carriage->status, carriage->type, carriage->answer.data,
                       carriage->answer.length);
    else if (trip->failure)
        exchange_refuse(exchange, STATUS_BAD_GATEWAY, "%s", trip->failure);
    else if (is_misleading(trip->status))
        exchange_refuse(exchange, STATUS_BAD_GATEWAY, "the upstream answered with HTTP %d", trip->status);
    else
        exchange_reply(exchange, STATUS_ACCEPTED, NULL, "", 0);
}

static void finish(struct carriage *carriage)
{
    struct berth *berth = carriage->berth;

    answer(carriage);
    trip_detach(carriage->trip);
    buffer_release(&carriage->answer);
    free(carriage->type);
    free(carriage);
    if (berth->liaison.expired || (!berth->shared && !berth->seat.id))
        seat_end(&berth->seat);
}

/* A stream that the upstream ended is the client's to resume. One that broke is tried here, because a client
 * that could not resume it would never learn why. */
static void on_ended(struct trip *trip)
{
    struct carriage *carriage = trip->owner;

    if (trip->failure && trip_awaits_reply(trip) && carriage->resumptions++ < MAX_RESUMPTIONS) {
        evhttp_clear_headers(&trip->headers);
        trip_fetch(trip, "GET");
        return;
    }
    if (trip->failure)
        trip_fail(trip, trip->failure);
    finish(carriage);
}

static void on_taken(struct trip *trip)
{
    exchange_drop_body(((struct carriage *)trip->owner)->visit->exchange);
}

static void on_idle(struct trip *trip)
{
    struct carriage *carriage = trip->owner;

    if (!carriage->visit->exchange->gone)
        return;
    if (carriage->visit->modern)
        trip_cancel(trip);
    finish(carriage);
}

static void on_exchange(void *trip)
{
    trip_wake(trip);
}

static const struct trip_handlers handlers = {on_head, on_deliver, is_full, on_taken, on_ended, on_idle};

/* The upstream may allow one reader for a stream, and the gate has read on since the client left it. */
static void give_way(struct berth *berth, const char *last_event_id)
{
    struct trip *trip;

    LIST_FOREACH(trip, &berth->liaison.trips, entry) {
        if (!trip->owner && trip->last_event_id && text_equal(trip->last_event_id, last_event_id))
            trip_park(trip);
    }
}

void carriage_start(struct berth *berth, struct visit *visit)
{
    struct carriage *carriage = memory_new(1, sizeof(*carriage));
    struct trip *trip = trip_new(&berth->liaison, &handlers, carriage);
    struct exchange *exchange = visit->exchange;
    const char *last_event_id = exchange_header(exchange, "Last-Event-ID");

    *carriage = (struct carriage){.berth = berth, .visit = visit, .trip = trip};
    exchange->changed = on_exchange;
    exchange->owner = trip;
    trip->route.scope = berth->shared ? ++berth->last_scope : 0;
    pass_request_headers(exchange, &trip->headers);
    if (berth->liaison.session_id)
        evhttp_add_header(&trip->headers, LIAISON_SESSION_HEADER, berth->liaison.session_id);
    if (last_event_id && berth->liaison.session_id)
        give_way(berth, last_event_id);
    if (visit->verb == VISIT_POST)
        trip_post(trip, exchange->body.data, exchange->body.length);
    else
        trip_fetch(trip, exchange->method);
}
