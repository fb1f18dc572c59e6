/* Server-sent events: writes them, and cuts a stream into them in time linear in its length. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* What came between two blank lines. One that has only a comment or an id is an event too. */
struct sse_event {
    struct buffer data; /* its lines, joined by LF */
    struct buffer type;
    struct buffer id;
    bool has_data;
    bool has_id;
    long retry; /* milliseconds, or 0 */
};

/* Zero it, then set `limit`. */
struct sse {
    size_t limit; /* the most bytes that one event may have */
    struct sse_event event;
    enum {
        SSE_PARTIAL,
        SSE_EVENT,     /* `event` is whole, until more is fed */
        SSE_OVERSIZED, /* an event was over the limit, and no more is read */
    } state;

    struct buffer line;
    size_t size; /* of the current event so far */
    bool after_cr;
    bool begun; /* the first line, which may have a byte order mark, has been read */
};

void sse_release(struct sse *sse);
/* Returns how many bytes it took, which is all of them unless the state has left SSE_PARTIAL. It may be
 * given none, to let go of the last event. */
size_t sse_feed(struct sse *sse, const char *bytes, size_t length);

/* Whether a client would read its data as a JSON-RPC message. */
bool sse_is_message(const struct sse_event *event);
/* Appends an event of the type `message`. Its data is one line of JSON, with no LF. `id` may be NULL. */
void sse_add_message(struct buffer *out, const char *id, const char *message, size_t length);
/* Appends the event with `data` in place of its own, or with no data if that is NULL. An event with nothing
 * in it is written as an empty comment. */
void sse_add_event(struct buffer *out, const struct sse_event *event, const char *data, size_t length);
