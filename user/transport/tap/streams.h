/* Puts messages together from the pieces that a server has read and written: lines of JSON, and HTTP/1 with
 * JSON or event-stream bodies. It may begin in the middle of a stream. It does no I/O. */
#pragma once

#include <stdint.h>

#include "base/json/json.h"
#include "base/table.h"

enum {
    STREAMS_MAX_MESSAGE = 16 << 20,
    STREAMS_MAX_HELD = 64 << 20,
    STREAMS_MAX_FLOWS = 4096,
};

/* One direction of a pipe or a socket. */
struct direction {
    uint64_t stream;
    uint64_t written; /* a flag, as wide as `stream` so that this table key has no padding */
};

struct streams_handlers {
    /* For a batch, this is called once for each of its messages. */
    void (*message)(void *context, struct direction direction, bool http, struct json value);
    /* The server has finished an HTTP response. A `status` of 0 means instead that the peer has hung up. */
    void (*finished)(void *context, uint64_t stream, int status);
    /* Unfinished messages were dropped at one of the limits above. */
    void (*gap)(void *context);
};

/* Zero it, then set `handlers` and `context`. */
struct streams {
    const struct streams_handlers *handlers;
    void *context;
    struct table flows; /* the directions that are within a message */
    size_t held;        /* bytes of unfinished messages */
    bool saw_tls;
};

/* A `length` of 0 marks the end of the stream. */
void streams_feed(struct streams *streams, struct direction direction, const char *bytes, size_t length);
/* Forgets every unfinished message and frees all memory. Call it after pieces were lost, and at the end. */
void streams_reset(struct streams *streams);
