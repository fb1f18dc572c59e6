#include "transport/proxy_stdio/stream.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/callback.h"
#include "base/clock.h"
#include "transport/proxy/response.h"

#define FIRST_PRIMING_VERSION "2025-11-25"

enum {
    MAX_KEPT_BYTES = 256 << 10,    /* by one stream, not counting its newest event */
    MAX_ALL_KEPT_BYTES = 32 << 20, /* by all streams together, unless the newest event alone is longer */
    EVENT_ID_SIZE = 48,
};

struct kept_event {
    struct stream *stream;
    TAILQ_ENTRY(kept_event) entry;
    TAILQ_ENTRY(kept_event) all_entry;
    uint64_t number;
    struct buffer event;
};

static void drop_oldest(struct stream *stream)
{
    struct kept_event *kept = TAILQ_FIRST(&stream->kept);

    TAILQ_REMOVE(&stream->kept, kept, entry);
    TAILQ_REMOVE(&stream->all_kept->list, kept, all_entry);
    stream->kept_size -= kept->event.length;
    stream->all_kept->size -= kept->event.length;
    buffer_release(&kept->event);
    free(kept);
}

static void detach(struct stream *stream)
{
    if (stream->exchange)
        exchange_end(TAKE(stream->exchange));
    evtimer_del(stream->timer);
}

static void begin(struct stream *stream)
{
    if (stream->exchange->begun)
        return;
    response_begin_events(stream->exchange);
    evtimer_add(stream->timer, CLOCK_DELAY(STREAM_HEARTBEAT_MS));
    stream->begun = true;
}

/* Shows the client, and any proxy on the way, that the stream is alive. If this begins a resumable stream, it
 * sends a priming event, whose id lets the client resume a stream that has had no message yet. */
static void send_heartbeat(struct stream *stream)
{
    CLEANUP(buffer_release) struct buffer id = {0};
    bool primes = stream->resumable && stream->takes_priming && !stream->begun;

    if (primes)
        buffer_add_format(&id, "%" PRIu64 "-0", stream->number);
    begin(stream);
    response_write_event(stream->exchange, &(struct sse_event){.id = id, .has_id = primes},
                         (struct json){primes ? "" : NULL, 0});
    evtimer_add(stream->timer, CLOCK_DELAY(STREAM_HEARTBEAT_MS));
}

DEFINE_CALLBACK(on_timer, send_heartbeat)

void stream_init(struct stream *stream, struct kept_events *all_kept, struct event *wake)
{
    *stream = (struct stream){
        .wake = wake,
        .timer = timer_new(event_get_base(wake), on_timer, stream),
        .all_kept = all_kept,
    };
    TAILQ_INIT(&stream->kept);
}

void stream_release(struct stream *stream)
{
    detach(stream);
    event_free(stream->timer);
    while (!TAILQ_EMPTY(&stream->kept))
        drop_oldest(stream);
}

static void on_changed(void *owner)
{
    struct stream *stream = owner;

    if (stream->exchange->gone)
        detach(stream);
    event_active(stream->wake, EV_TIMEOUT, 0);
}

void stream_attach(struct stream *stream, struct http_request *request, int64_t timeout_ms)
{
    const char *version = exchange_header(request->exchange, PROXY_VERSION_HEADER);

    detach(stream);
    stream->exchange = request->exchange;
    stream->exchange->changed = on_changed;
    stream->exchange->owner = stream;
    /* The response to `initialize` cannot begin early: its head has the session's id only if the server's
     * reply accepts the session. */
    stream->takes_events = http_request_takes_stream(request) && !request->initializes;
    stream->takes_priming = version && strcmp(version, FIRST_PRIMING_VERSION) >= 0;
    if (stream->takes_events)
        evtimer_add(stream->timer, CLOCK_DELAY(timeout_ms));
}

void stream_resume(struct stream *stream, struct http_request *request, uint64_t after)
{
    struct kept_event *kept;

    stream_attach(stream, request, STREAM_HEARTBEAT_MS);
    begin(stream);
    TAILQ_FOREACH(kept, &stream->kept, entry) {
        if (kept->number > after)
            response_write_formatted(stream->exchange, &kept->event);
    }
    stream->last_written = stream->last_event;
    if (stream->closed)
        detach(stream);
    event_active(stream->wake, EV_TIMEOUT, 0);
}

bool stream_read_id(const char *text, uint64_t *number, uint64_t *event)
{
    char *end;

    *number = strtoull(text, &end, 10);
    if (end == text || *end != '-')
        return false;
    *event = strtoull(end + 1, &end, 10);
    return !*end;
}

static void keep(struct stream *stream, struct buffer *event)
{
    struct kept_event *kept = memory_new(1, sizeof(*kept));
    struct kept_events *all = stream->all_kept;

    while (stream->kept_size > MAX_KEPT_BYTES)
        drop_oldest(stream);
    while (all->size && all->size + event->length > MAX_ALL_KEPT_BYTES)
        drop_oldest(TAILQ_FIRST(&all->list)->stream);
    *kept = (struct kept_event){.stream = stream, .number = stream->last_event, .event = *event};
    *event = (struct buffer){0};
    stream->kept_size += kept->event.length;
    all->size += kept->event.length;
    TAILQ_INSERT_TAIL(&stream->kept, kept, entry);
    TAILQ_INSERT_TAIL(&all->list, kept, all_entry);
}

static void add_event(struct stream *stream, struct json message, bool is_last)
{
    CLEANUP(buffer_release) struct buffer event = {0};
    bool live = stream_is_live(stream);
    char id[EVENT_ID_SIZE];

    if (stream->closed || (!live && !(stream->resumable && stream->begun)))
        return;
    stream->last_event++;
    if (stream->resumable)
        (void)snprintf(id, sizeof(id), "%" PRIu64 "-%" PRIu64, stream->number, stream->last_event);
    sse_add_message(&event, stream->resumable ? id : NULL, message.start, message.length);
    if (live) {
        begin(stream);
        response_write_formatted(stream->exchange, &event);
        stream->last_written = stream->last_event;
    }
    /* A stream cannot be resumed once a connection has been given its end. */
    if (stream->resumable && !(live && is_last))
        keep(stream, &event);
}

void stream_send(struct stream *stream, struct json message)
{
    add_event(stream, message, false);
}

void stream_replace_end(struct stream *stream, struct json message)
{
    assert(stream_has_lost_end(stream));
    stream->closed = false;
    add_event(stream, message, true);
    stream->closed = true;
}

void stream_reply(struct stream *stream, int status, struct json message)
{
    if (stream->exchange && !stream->exchange->begun)
        response_send_json(TAKE(stream->exchange), status, message);
    else
        add_event(stream, message, true);
    stream_close(stream);
}

void stream_close(struct stream *stream)
{
    if (stream_is_live(stream))
        begin(stream);
    else if (stream->exchange)
        response_end(TAKE(stream->exchange));
    detach(stream);
    stream->closed = true;
}
