/* The gate's route to an HTTP upstream for one message or stream of a client's, with all that comes back on
 * it. It may take several HTTP requests: the gate can add messages, and a stream can be resumed. */
#pragma once

#include "gate/rpc/gate.h"
#include "transport/upstream/response_reader.h"

struct upstream_session;
struct upstream_request;

/* Each may be NULL. `ended` and `idle` may detach the request. None may give the gate a message. */
struct upstream_request_handlers {
    /* The head of a response has come. */
    void (*head)(struct upstream_request *request, const struct response_reader *reader);
    /* Something for the client. `reader` is NULL for a message that the gate wrote itself. `bytes` is NULL
     * for an event that holds no message. A body that is not JSON-RPC comes here too, even an empty one. */
    void (*deliver)(struct upstream_request *request, const struct response_reader *reader, const char *bytes,
                    size_t length);
    /* While this is true, no more is read. Call upstream_request_wake() when it no longer is. */
    bool (*is_full)(struct upstream_request *request);
    /* The gate has finished with the bytes that upstream_request_post() gave it. */
    void (*taken)(struct upstream_request *request);
    /* Nothing more will come, unless upstream_request_is_resumable() and the stream is asked for again. The
     * handler must do that, or detach the request. */
    void (*ended)(struct upstream_request *request);
    /* Called each time the request is woken after `taken`, before any `ended`. */
    void (*idle)(struct upstream_request *request);
};

struct upstream_request {
    struct route route; /* first, so that it converts to the whole */
    struct upstream_session *session;
    TAILQ_ENTRY(upstream_request) entry;
    const struct upstream_request_handlers *handlers;
    void *owner;
    struct evkeyvalq headers; /* the client's; if there are none, they are derived from each message */
    char *authorization;      /* the client's header, if it is passed on, or NULL; freed with the request */

    /* What the client sent. */
    struct buffer id; /* empty unless it is a single request */
    enum upstream_message_kind {
        UPSTREAM_MESSAGE_OTHER,
        UPSTREAM_MESSAGE_INITIALIZE,
        UPSTREAM_MESSAGE_INITIALIZED,
        UPSTREAM_MESSAGE_SESSION_BOUND, /* a reply or a cancellation, whose id has no meaning in another
                                           session */
    } kind;
    bool long_lived; /* it only listens on a stream, and awaits no reply */

    /* What has come back. */
    int status;          /* of the last response, or 0 */
    char *failure;       /* why the last response was cut short, or NULL */
    char *last_event_id; /* or NULL */
    uint64_t generation; /* of the session to which that event belongs */
    long retry_ms;       /* as the stream last asked, or 0 */
    bool upstream_replied;

    TAILQ_HEAD(, response_reader) readers;
    struct response_reader *reader_with_gate; /* the one whose piece the gate has, or NULL */
    bool piece_delivered;                     /* the gate has passed that piece on */
    bool message_with_gate;                   /* the gate has the client's message */
    bool gate_answered;                       /* the gate has sent the client a message of its own */
    bool end_reported;
    int64_t linger_deadline; /* for responses that no client waits for, or 0 */
    struct event *wake;
};

/* `handlers` may be NULL. */
struct upstream_request *upstream_request_new(struct upstream_session *session,
                                              const struct upstream_request_handlers *handlers, void *owner);
/* Gives the gate one message, whose bytes must stay until `taken`. */
void upstream_request_post(struct upstream_request *request, const char *bytes, size_t length);
/* Sends a request that has no body. `method` must be a constant. */
void upstream_request_fetch(struct upstream_request *request, const char *method);
void upstream_request_wake(struct upstream_request *request);
/* The owner lets go of it, which it may do once the message is taken. The request then reads on until its
 * calls have ended, and frees itself. */
void upstream_request_detach(struct upstream_request *request);

bool upstream_request_awaits_reply(const struct upstream_request *request);
bool upstream_request_is_resumable(const struct upstream_request *request);
/* Cancels its calls, which is what a modern client means by disconnecting. The message must have been taken.
 */
void upstream_request_cancel(struct upstream_request *request);
/* Answers its forwarded requests with `cause`. The message must have been taken. */
void upstream_request_fail(struct upstream_request *request, const char *cause);
/* Closes its connections. Its requests stay open, for a stream that resumes this one to answer. */
void upstream_request_park(struct upstream_request *request);
/* Whether the gate is working on one of its messages or calls, so that it cannot be destroyed yet. */
bool upstream_request_is_busy(const struct upstream_request *request);
/* Ends and frees one that is not busy. Its owner's `ended` is called. */
void upstream_request_destroy(struct upstream_request *request, const char *cause);
