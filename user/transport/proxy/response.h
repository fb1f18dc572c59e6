/* The way by which messages reach a client: a response that is JSON if it is one prompt reply, and otherwise
 * SSE. A numbered one keeps its last events, so that a GET can take it up where a connection broke. */
#pragma once

#include "transport/proxy/proxy.h"

enum {
    STREAM_HEARTBEAT = 15000,
};

struct stream {
    struct exchange *exchange; /* NULL while no client is on it */
    struct event *wake;        /* is made active when the client goes, or has taken what was written */
    struct event *timer;
    bool takes_events; /* the client accepts SSE */
    bool primes;       /* and an event with no data */
    bool begun;
    bool closed;

    bool numbered;
    uint64_t number;
    uint64_t last;    /* event */
    uint64_t written; /* the last that a connection was given */
    TAILQ_HEAD(, kept) kept;
    size_t kept_size;
    struct kept_events *all_kept;
};

void stream_init(struct stream *stream, struct kept_events *all_kept, struct event *wake);
void stream_release(struct stream *stream);

/* Takes over the request's exchange, in the place of any other. It becomes SSE after `patience` at the
 * latest.
 */
void stream_attach(struct stream *stream, struct http_request *request, int64_t timeout_ms);
/* The same for a GET, which gets the events after the one numbered `after` at once. */
void stream_resume(struct stream *stream, struct http_request *request, uint64_t after);
/* Reads a Last-Event-ID. */
bool stream_read_id(const char *text, uint64_t *number, uint64_t *event);

void stream_send(struct stream *stream, struct json message);
/* Sends the last message, with `status` if that can still be chosen, and closes. */
void stream_reply(struct stream *stream, int status, struct json message);
void stream_close(struct stream *stream);
/* Gives a stream that has lost its end another last message. */
void stream_replace_end(struct stream *stream, struct json message);

static inline bool stream_is_live(const struct stream *stream)
{
    return stream->exchange && stream->takes_events;
}

static inline bool stream_is_full(const struct stream *stream)
{
    return stream->exchange && exchange_is_full(stream->exchange);
}

/* It has closed with events that no client has had, and that one could ask for. */
static inline bool stream_is_parked(const struct stream *stream)
{
    return stream->closed && stream->written < stream->last;
}

/* It is parked, but its last event has been dropped to make room for those of other streams. */
static inline bool stream_has_lost_end(const struct stream *stream)
{
    return stream_is_parked(stream) && TAILQ_EMPTY(&stream->kept);
}
