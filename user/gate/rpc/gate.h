/* The gate's work on messages, whatever transport carries them. docs/reference/protocol.md describes it. */
#pragma once

#include "gate/calls/call_table.h"
#include "gate/calls/reports.h"
#include "mcp/output_schema.h"
#include "mcp/partial_message.h"
#include "mcp/traceparent.h"

/* A transport's functions for writing to a client and to a server. A route must outlive the requests that
 * came by it. Whatever the gate writes itself is one message that ends in LF. */
struct route {
    void (*to_server)(struct route *route, const char *bytes, size_t length, bool has_call);
    /* `own` is true for the gate's answers, and false for the server's output. */
    void (*to_client)(struct route *route, const char *bytes, size_t length, bool own);
    /* The gate has finished with the message that came from that side. */
    void (*client_done)(struct route *route);
    void (*server_done)(struct route *route);
    /* Unless NULL, tells that the last of its requests has gone. */
    void (*released)(struct route *route);
    /* Whether the client's connection has taken all that to_client() was given. NULL if that is not known. */
    bool (*has_written)(struct route *route);
    /* Ends the long line that is passing, and drops its rest. Returns false, and does nothing, while the line
     * waits for the client and not for the server. NULL if the transport passes no such line. */
    bool (*cut_long_line)(struct route *route);
    LIST_HEAD(, request) requests;
    /* Clients that share a gate may use the same ids, so a request is found only from routes of its scope. */
    uint64_t scope;
    struct traceparent traceparent; /* of its HTTP request, for a call that has none of its own */
};

struct sandbox_tracker;

/* How messages reach the sandbox tracker, which is in the layer above. sandbox_tracker_new() sets it. */
struct tracker_ops {
    /* Whether the tracker needs to see the server's messages. */
    bool (*is_on)(const struct sandbox_tracker *tracker);
    void (*see_client)(struct sandbox_tracker *tracker, struct json message);
    /* Returns true for a message that the client must not see. */
    bool (*see_server)(struct sandbox_tracker *tracker, const struct route *route, struct json message);
    /* The request has gone to the server. */
    void (*follow)(struct sandbox_tracker *tracker, struct request *request);
    /* Whether a reply with this id is still awaited, though the client may have cancelled its request. */
    bool (*awaits)(const struct sandbox_tracker *tracker, const struct route *route, struct json id);
    /* Whether this is the id of one of the gate's own requests. */
    bool (*owns)(const struct sandbox_tracker *tracker, struct json id);
};

struct gate {
    struct event_base *base;
    struct call_table *calls;
    struct gate_client *client;
    struct sandbox_tracker *tracker; /* the transport makes and frees it */
    const struct tracker_ops *tracker_ops;
    struct table requests;           /* in flight, by id_key() */
    TAILQ_HEAD(, request) abandoned; /* those of them that the gate has answered, oldest first */
    size_t abandoned_count;
    size_t queued_count;     /* requests whose calls wait: each may yet write to either side of its route */
    struct table tasks;      /* by id_key() */
    size_t unanswered_lists; /* `tools/list` requests, cancelled ones included */
    struct output_schemas schemas;
    struct buffer passing_id; /* of the request that the last long line began to answer; may be empty */
    struct told_list told;    /* what the answer that is being made tells the agent */
    LIST_HEAD(, request_progress) progress; /* of the calls that have a progress token, newest first */

    /* See stray_output.h. */
    bool server_has_replied;
    bool reply_is_torn; /* a reply has broken off before its id */
    bool told_of_server_framing;
    bool told_of_client_framing;
};

void gate_init(struct gate *gate, struct gate_client *client);

/* Each takes one whole message, and borrows its bytes until it calls the route's client_done() or
 * server_done(). That may happen before the function returns. To keep their order, give one message at a
 * time. Only a call that must wait in the queue is copied, and later messages overtake it. */
void gate_from_client(struct gate *gate, struct route *route, const char *bytes, size_t length);
void gate_from_server(struct gate *gate, struct route *route, const char *bytes, size_t length);

/* For messages too long to hold, which the transport skips or passes on by itself. */
void gate_refuse_oversized(struct route *route, const struct partial_message *partial);
/* Whether the line that begins so is a tool's result that the gate has no cause to edit or to read. */
bool gate_may_stream(const struct gate *gate, const struct partial_message *partial);
/* Whether the line that begins so may pass. It may not if it replies to a call that the gate has answered, or
 * could list hidden tools. */
bool gate_begin_oversized(struct gate *gate, const struct partial_message *partial);
/* Whether the next piece may pass. It may not if the line has become another message than it began as. The
 * transport then drops the rest, and tells the gate nothing more of it. */
bool gate_check_oversized(struct gate *gate, const struct partial_message *partial);
void gate_end_oversized(struct gate *gate, const struct partial_message *partial, struct json last_piece,
                        bool passed);

/* The server has gone: gives the answers that were waiting for it, and forgets every request. No message may
 * still be with the gate, or wait in the queue. */
void gate_finish(struct gate *gate);
