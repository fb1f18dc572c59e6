/* The gate's work on messages, whatever transport carries them. docs/reference/protocol.md describes it. */
#pragma once

#include "gate/calls/call.h"
#include "mcp/output_schema.h"
#include "mcp/partial_message.h"

/* A way to a client and a server. It must outlive the requests that came by it. Whatever the gate writes
 * itself is one message that ends in LF. */
struct route {
    void (*to_server)(struct route *route, const char *bytes, size_t length, bool has_call);
    /* `own` tells the gate's answers from the server's output. */
    void (*to_client)(struct route *route, const char *bytes, size_t length, bool own);
    /* The gate has finished with the message that came from that side. */
    void (*client_done)(struct route *route);
    void (*server_done)(struct route *route);
    /* Unless NULL, tells that the last of its requests has gone. */
    void (*released)(struct route *route);
    LIST_HEAD(, request) requests;
    /* Where clients share a gate and each has its own ids: only routes of one scope see a request. */
    uint64_t scope;
};

struct gate {
    struct event_base *base;
    struct call_table *calls;
    struct gate_client *client;
    struct tracker *tracker;         /* the transport makes and frees it */
    struct table requests;           /* in flight, by id_key() */
    TAILQ_HEAD(, request) abandoned; /* those of them that the gate has answered, oldest first */
    size_t abandoned_count;
    size_t queued_count;     /* requests whose calls wait: each may yet write to either side of its route */
    struct table tasks;      /* by id_key() */
    size_t unanswered_lists; /* `tools/list` requests, cancelled ones included */
    struct output_schemas schemas;

    /* See stray_output.h. */
    bool server_has_replied;
    bool reply_is_torn; /* a reply has broken off before its id */
    bool told_of_server_framing;
    bool told_of_client_framing;
};

void gate_init(struct gate *gate, struct gate_client *client);

/* Each takes one whole message: the bytes must stay until the route is told that they are done with, which
 * may happen before the function returns. Order is kept by giving one at a time. Only a call that must wait
 * at the queue is copied, and is overtaken. */
void gate_from_client(struct gate *gate, struct route *route, const char *bytes, size_t length);
void gate_from_server(struct gate *gate, struct route *route, const char *bytes, size_t length);

/* For messages too long to hold, which the transport skips or passes on by itself. */
void gate_refuse_oversized(struct route *route, const struct partial_message *partial);
/* Whether the line that begins so may pass. It may not if it replies to a call that the gate has answered, or
 * could list hidden tools. */
bool gate_begin_oversized(struct gate *gate, const struct partial_message *partial);
void gate_end_oversized(struct gate *gate, const struct partial_message *partial, bool passed);

/* The server has gone: gives the answers that were waiting for it, and forgets every request. No message may
 * be with the gate, or set aside. */
void gate_finish(struct gate *gate);
