#include "transport/proxy/response.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

#define FIRST_PRIMED_VERSION "2025-11-25"

enum {
    MAX_KEPT = 256 << 10,          /* beside the last event */
    MAX_ALL_KEPT_BYTES = 32 << 20, /* by all streams together, unless the newest event alone is longer */
};

struct kept {
    struct stream *stream;
    TAILQ_ENTRY(kept) entry;
    TAILQ_ENTRY(kept) all_entry;
    uint64_t number;
    struct buffer event;
};

static void drop_oldest(struct stream *stream)
{
    struct kept *kept = TAILQ_FIRST(&stream->kept);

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
    exchange_add_header(stream->exchange, "Cache-Control", "no-cache, no-transform");
    exchange_add_header(stream->exchange, "X-Accel-Buffering", "no");
    exchange_begin(stream->exchange, STATUS_OK, "text/event-stream");
    evtimer_add(stream->timer, CLOCK_DELAY(STREAM_HEARTBEAT));
    stream->begun = true;
}

/* Shows the client, and whatever lies between, that the stream lives. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    bool primes = stream->numbered && stream->primes && !stream->begun;
    CLEANUP(freep)
    char *text =
        primes ? memory_format("id: %" PRIu64 "-0\ndata: \n\n", stream->number) : memory_copy(":\n\n");

    (void)fd, (void)what;
    begin(stream);
    exchange_write(stream->exchange, text, strlen(text));
    evtimer_add(stream->timer, CLOCK_DELAY(STREAM_HEARTBEAT));
}

void stream_init(struct stream *stream, struct kept_events *all_kept, struct event *wake)
{
    *stream = (struct stream){
        .wake = wake,
        .timer = evtimer_new(event_get_base(wake), on_timer, stream),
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
    /* The session's id goes in the head, and only with a reply that has opened it. */
    stream->takes_events = http_request_takes_stream(request) && !request->initializes;
    stream->primes = version && strcmp(version, FIRST_PRIMED_VERSION) >= 0;
    if (stream->takes_events)
        evtimer_add(stream->timer, CLOCK_DELAY(timeout_ms));
}

void stream_resume(struct stream *stream, struct http_request *request, uint64_t after)
{
    struct kept *kept;

    stream_attach(stream, request, STREAM_HEARTBEAT);
    begin(stream);
    TAILQ_FOREACH(kept, &stream->kept, entry) {
        if (kept->number > after)
            exchange_write(stream->exchange, kept->event.data, kept->event.length);
    }
    stream->written = stream->last;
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
    struct kept *kept = memory_new(1, sizeof(*kept));
    struct kept_events *all = stream->all_kept;

    while (stream->kept_size > MAX_KEPT)
        drop_oldest(stream);
    while (all->size && all->size + event->length > MAX_ALL_KEPT_BYTES)
        drop_oldest(TAILQ_FIRST(&all->list)->stream);
    *kept = (struct kept){.stream = stream, .number = stream->last, .event = *event};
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

    if (stream->closed || (!live && !(stream->numbered && stream->begun)))
        return;
    stream->last++;
    if (stream->numbered)
        buffer_add_format(&event, "id: %" PRIu64 "-%" PRIu64 "\n", stream->number, stream->last);
    buffer_add_text(&event, "event: message\ndata: ");
    buffer_add(&event, message.start, message.length);
    /* It would end the line, and what follows it could pass for another event. */
    for (char *at = event.data; (at = memchr(at, '\r', (size_t)(event.data + event.length - at)));)
        *at = ' ';
    buffer_add_text(&event, "\n\n");
    if (live) {
        begin(stream);
        exchange_write(stream->exchange, event.data, event.length);
        stream->written = stream->last;
    }
    /* A stream cannot be resumed once a connection has been given its end. */
    if (stream->numbered && !(live && is_last))
        keep(stream, &event);
}

void stream_send(struct stream *stream, struct json message)
{
    add_event(stream, message, false);
}

void stream_replace_end(struct stream *stream, struct json message)
{
    stream->closed = false;
    add_event(stream, message, true);
    stream->closed = true;
}

void stream_reply(struct stream *stream, int status, struct json message)
{
    if (stream->exchange && !stream->exchange->begun)
        exchange_reply(TAKE(stream->exchange), status, "application/json", message.start, message.length);
    else
        add_event(stream, message, true);
    stream_close(stream);
}

void stream_close(struct stream *stream)
{
    if (stream_is_live(stream))
        begin(stream);
    else if (stream->exchange)
        exchange_reply(TAKE(stream->exchange), STATUS_ACCEPTED, NULL, NULL, 0);
    detach(stream);
    stream->closed = true;
}
