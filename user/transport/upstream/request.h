/* A route to an HTTP upstream: one request of a client's, and all that comes back for it. */
#pragma once

#include "gate/rpc/gate.h"
#include "transport/upstream/response_reader.h"

struct liaison;
struct trip;

/* Each may be NULL. The last two may detach the trip. None may give the gate a message. */
struct trip_handlers {
    void (*head)(struct trip *trip, const struct leg *leg);
    /* Something for the client. `leg` is NULL for the gate's own; from a stream, `bytes` is NULL for an event
     * that holds no message. A body that is not JSON-RPC comes too, even an empty one. */
    void (*deliver)(struct trip *trip, const struct leg *leg, const char *bytes, size_t length);
    /* While this holds, no more is read. Call trip_wake() when it no longer does. */
    bool (*is_full)(struct trip *trip);
    /* The gate has finished with the message. */
    void (*taken)(struct trip *trip);
    /* Nothing more will come, though with trip_is_resumable() a reply may on another stream. It must detach
     * the trip, or fetch again. */
    void (*ended)(struct trip *trip);
    /* It has been woken, and has not ended, and its message is taken. */
    void (*idle)(struct trip *trip);
};

struct trip {
    struct route route; /* first, so that it converts to the whole */
    struct liaison *liaison;
    LIST_ENTRY(trip) entry;
    const struct trip_handlers *handlers;
    void *owner;
    struct evkeyvalq headers; /* the client's; with none, they are derived from each message */

    int status;          /* of the last answer, or 0 */
    char *failure;       /* why the last answer was cut short, or NULL */
    char *last_event_id; /* or NULL */
    long retry;          /* as the stream last asked, or 0 */
    bool initializes;
    bool replied; /* the upstream has */

    struct buffer id; /* of its request */
    TAILQ_HEAD(, leg) legs;
    struct leg *speaking; /* whose piece is with the gate */
    bool with_gate;       /* the client's message is */
    bool passed;          /* that piece has been delivered */
    bool spoke;           /* the gate has, to the client */
    bool told;            /* of the end */
    bool lasting;         /* it has no end of its own */
    int64_t deadline;     /* for legs that nobody waits for, or 0 */
    struct event *wake;
};

struct trip *trip_new(struct liaison *liaison, const struct trip_handlers *handlers, void *owner);
/* Gives the gate one message, whose bytes must stay until `taken`. */
void trip_post(struct trip *trip, const char *bytes, size_t length);
/* A GET or a DELETE. */
void trip_fetch(struct trip *trip, const char *method);
void trip_wake(struct trip *trip);
/* The owner lets go, once the message is taken. The trip follows its requests to their end, and frees itself.
 */
void trip_detach(struct trip *trip);

bool trip_awaits_reply(const struct trip *trip);
bool trip_is_resumable(const struct trip *trip);
/* Each needs a trip whose message is taken. The first is what a modern client means by disconnecting; the
 * second answers the forwarded requests with `cause`. */
void trip_cancel(struct trip *trip);
void trip_fail(struct trip *trip, const char *cause);
/* Closes its connections, and leaves its requests to a stream that resumes it. */
void trip_park(struct trip *trip);
/* Whether the gate holds something of it that cannot be taken back. */
bool trip_is_busy(const struct trip *trip);
/* For one that is not busy. Its owner is told of the end. */
void trip_destroy(struct trip *trip, const char *cause);
