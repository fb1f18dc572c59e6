/* Carries messages to a client, over one HTTP response at a time. The response is JSON if its only message is
 * a reply that comes soon, and otherwise SSE. A resumable stream keeps its last events, so that a GET can
 * take it up where a connection broke. */
#pragma once

#include "transport/proxy/http_request.h"

enum {
    STREAM_HEARTBEAT_MS = 15000,
};

/* The events that all streams together keep for clients that may resume them. */
struct kept_events {
    TAILQ_HEAD(, kept_event) list; /* oldest first */
    size_t size;
};

struct stream {
    struct exchange *exchange; /* NULL while no client is connected to it */
    struct event *wake;        /* is made active when the client goes, or has taken what was written */
    struct event *timer;       /* for the next heartbeat */
    bool takes_events;         /* the client accepts SSE */
    bool takes_priming;        /* the client accepts a first event that has an id and no data */
    bool begun;                /* it has become SSE */
    bool closed;

    bool resumable; /* its events have ids of the form NUMBER-EVENT */
    uint64_t number;
    uint64_t last_event;
    uint64_t last_written; /* the last event that a connection was given */
    TAILQ_HEAD(, kept_event) kept;
    size_t kept_size;
    struct kept_events *all_kept;
};

void stream_init(struct stream *stream, struct kept_events *all_kept, struct event *wake);
void stream_release(struct stream *stream);

/* Takes over the request's exchange, and ends any earlier one. If the client accepts SSE, the response
 * becomes SSE after `timeout_ms` at the latest. */
void stream_attach(struct stream *stream, struct http_request *request, int64_t timeout_ms);
/* The same for a GET, which at once gets the kept events after the one numbered `after`. */
void stream_resume(struct stream *stream, struct http_request *request, uint64_t after);
/* Reads a Last-Event-ID. */
bool stream_read_id(const char *text, uint64_t *number, uint64_t *event);

void stream_send(struct stream *stream, struct json message);
/* Sends the last message, with `status` if the response has not begun, and closes the stream. */
void stream_reply(struct stream *stream, int status, struct json message);
void stream_close(struct stream *stream);
/* Adds another last message, if stream_has_lost_end(). */
void stream_replace_end(struct stream *stream, struct json message);

/* Whether an event would reach a client now. */
static inline bool stream_is_live(const struct stream *stream)
{
    return stream->exchange && stream->takes_events;
}

static inline bool stream_is_full(const struct stream *stream)
{
    return stream->exchange && exchange_is_full(stream->exchange);
}

/* Whether it has closed with events that no client has had, and that one could still ask for. */
static inline bool stream_awaits_resume(const struct stream *stream)
{
    return stream->closed && stream->last_written < stream->last_event;
}

/* Whether it awaits a resume, but its last event was dropped to make room for those of other streams. */
static inline bool stream_has_lost_end(const struct stream *stream)
{
    return stream_awaits_resume(stream) && TAILQ_EMPTY(&stream->kept);
}
