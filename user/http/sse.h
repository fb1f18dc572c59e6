/* Server-sent events: cuts a stream into events, in time linear in its length. */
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
    size_t limit; /* bytes of one event */
    struct sse_event event;
    enum {
        SSE_PARTIAL,
        SSE_EVENT,     /* `event` is whole, until more is fed */
        SSE_OVERSIZED, /* for good */
    } state;

    struct buffer line;
    size_t size;
    bool after_cr;
    bool begun;
};

void sse_release(struct sse *sse);
/* Returns how many bytes it took, which is all of them unless the state has left SSE_PARTIAL. It may be
 * given none, to let go of the last event. */
size_t sse_feed(struct sse *sse, const char *bytes, size_t length);

/* Whether a client would read its data as a JSON-RPC message. */
bool sse_is_message(const struct sse_event *event);
/* Appends the event with `data` in place of its own. NULL: with none. */
void sse_add_event(struct buffer *out, const struct sse_event *event, const char *data, size_t length);
