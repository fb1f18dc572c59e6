/* Puts messages together from the pieces that a server has read and written: lines of JSON, and HTTP/1 with
 * JSON or event-stream bodies. It may join a stream anywhere. Pure. */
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
    uint64_t written;
};

struct streams_handlers {
    /* A batch comes as its messages. */
    void (*message)(void *context, struct direction direction, bool http, struct json value);
    /* The server has finished an HTTP response; or with a `status` of 0, the peer has hung up. */
    void (*finished)(void *context, uint64_t stream, int status);
    /* A message was dropped for its size. */
    void (*gap)(void *context);
};

/* Zero it, then set the first two. */
struct streams {
    const struct streams_handlers *handlers;
    void *context;
    struct table flows; /* those that are within a message */
    size_t held;
    bool saw_tls;
};

/* No bytes: the end of the stream. */
void streams_feed(struct streams *streams, struct direction direction, const char *bytes, size_t length);
/* Forgets every unfinished message, as it must after a loss. Also releases it. */
void streams_reset(struct streams *streams);
