/* One HTTP/1.1 request, and its response as it arrives. It is sent at most once, and follows no redirect.
 * libevent's own client holds a whole chunk, however long, and cannot be made to wait for its reader. */
#pragma once

#include <event2/buffer.h>
#include <http_parser.h>

#include "base/buffer.h"
#include "http/client/pool.h"

struct fetch {
    int status; /* 0 until the head has come */
    struct evkeyvalq headers;
    struct evbuffer *body; /* what has come, for the owner to drain */
    bool ended;
    char *failure; /* unless NULL, it ended too soon: a sentence that names the upstream */
    bool sent;     /* the upstream may have the request */

    struct pool *pool;
    void (*changed)(void *owner);
    void *owner;
    struct dial *dial;
    struct bufferevent *connection;
    struct evbuffer *request; /* until there is a connection */
    http_parser parser;
    struct buffer name;
    struct buffer value;
    size_t head_size;
    size_t unsent; /* its part of the pool's */
    bool in_value;
    bool paused;
};

/* Copies `headers` and `body`, which may be NULL. `changed` is called from the event loop, and may free the
 * fetch. */
struct fetch *fetch_start(struct pool *pool, const char *method, const struct evkeyvalq *headers,
                          const char *body, size_t length, void (*changed)(void *owner), void *owner);
/* Reading stops while much of the body is waiting. This resumes it, once that has been drained. */
void fetch_read_on(struct fetch *fetch);
/* Closes the connection of one that has not ended. Accepts NULL. */
void fetch_free(struct fetch *fetch);
