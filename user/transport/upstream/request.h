/* A route to an HTTP upstream: one request of a client's, and all that comes back for it. */
#pragma once

#include "gate/rpc/gate.h"
#include "transport/upstream/response_reader.h"

struct upstream;
struct upstream_request;

/* Each may be NULL. The last two may detach the upstream request. None may give the gate a message. */
struct upstream_request_handlers {
    void (*head)(struct upstream_request *upstream_request, const struct reader *reader);
    /* Something for the client. `leg` is NULL for the gate's own; from a stream, `bytes` is NULL for an event
     * that holds no message. A body that is not JSON-RPC comes too, even an empty one. */
    void (*deliver)(struct upstream_request *upstream_request, const struct reader *reader, const char *bytes,
                    size_t length);
    /* While this holds, no more is read. Call upstream_request_wake() when it no longer does. */
    bool (*is_full)(struct upstream_request *upstream_request);
    /* The gate has finished with the message. */
    void (*taken)(struct upstream_request *upstream_request);
    /* Nothing more will come, though with upstream_request_is_resumable() a reply may on another stream. It
     * must detach the upstream request, or fetch again. */
    void (*ended)(struct upstream_request *upstream_request);
    /* It has been woken, and has not ended, and its message is taken. */
    void (*idle)(struct upstream_request *upstream_request);
};

struct upstream_request {
    struct route route; /* first, so that it converts to the whole */
    struct upstream *upstream;
    LIST_ENTRY(upstream_request) entry;
    const struct upstream_request_handlers *handlers;
    void *owner;
    struct evkeyvalq headers; /* the client's; with none, they are derived from each message */

    int status;          /* of the last answer, or 0 */
    char *failure;       /* why the last answer was cut short, or NULL */
    char *last_event_id; /* or NULL */
    long retry;          /* as the stream last asked, or 0 */
    bool initializes;
    bool replied; /* the upstream has */

    struct buffer id; /* of its request */
    TAILQ_HEAD(, reader) readers;
    struct reader *reader_with_gate; /* whose piece is with the gate */
    bool with_gate;                  /* the client's message is */
    bool passed;                     /* that piece has been delivered */
    bool sent_to_client;             /* the gate has, to the client */
    bool told;                       /* of the end */
    bool long_lived;                 /* it has no end of its own */
    int64_t deadline;                /* for response readers that nobody waits for, or 0 */
    struct event *wake;
};

struct upstream_request *upstream_request_new(struct upstream *upstream,
                                              const struct upstream_request_handlers *handlers, void *owner);
/* Gives the gate one message, whose bytes must stay until `taken`. */
void upstream_request_post(struct upstream_request *upstream_request, const char *bytes, size_t length);
/* A GET or a DELETE. */
void upstream_request_fetch(struct upstream_request *upstream_request, const char *method);
void upstream_request_wake(struct upstream_request *upstream_request);
/* The owner lets go, once the message is taken. The upstream request follows its requests to their end, and
 * frees itself.
 */
void upstream_request_detach(struct upstream_request *upstream_request);

bool upstream_request_awaits_reply(const struct upstream_request *upstream_request);
bool upstream_request_is_resumable(const struct upstream_request *upstream_request);
/* Each needs an upstream request whose message is taken. The first is what a modern client means by
 * disconnecting; the second answers the forwarded requests with `cause`. */
void upstream_request_cancel(struct upstream_request *upstream_request);
void upstream_request_fail(struct upstream_request *upstream_request, const char *cause);
/* Closes its connections, and leaves its requests to a stream that resumes it. */
void upstream_request_park(struct upstream_request *upstream_request);
/* Whether the gate holds something of it that cannot be taken back. */
bool upstream_request_is_busy(const struct upstream_request *upstream_request);
/* For one that is not busy. Its owner is told of the end. */
void upstream_request_destroy(struct upstream_request *upstream_request, const char *cause);
