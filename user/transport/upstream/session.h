/* One MCP session with an HTTP upstream, and its gate. docs/guide/upstream.md describes it. */
#pragma once

#include "transport/upstream/mcp_headers.h"
#include "transport/upstream/request.h"

#define UPSTREAM_SESSION_SESSION_HEADER "Mcp-Session-Id"

struct upstream {
    struct gate gate;
    struct pool *pool;
    LIST_HEAD(, upstream_request) upstream_requests;
    struct upstream_request *own; /* for the gate's own requests */
    struct mcp_headers mcp_headers;
    char *session_id; /* the upstream's, or NULL */
    char *version;    /* that the handshake settled on, or NULL */
    bool expired;     /* the upstream no longer knows the session */
    /* Unless NULL, takes an answer of the gate's whose upstream request has no owner any more. */
    void (*undelivered)(struct upstream *upstream, const char *bytes, size_t length);
    void *owner;

    enum {
        UPSTREAM_SESSION_OPEN,
        UPSTREAM_SESSION_LEAVING,
        UPSTREAM_SESSION_DELETING,
    } state;
    const char *cause;
    bool unreachable; /* the server has gone, so its end needs no ceremony */
    void (*closed)(struct upstream *upstream);
    struct event *timer;
    struct fetch *delete_request;
};

void upstream_session_init(struct upstream *upstream, struct gate_client *client, struct pool *pool,
                           void *owner);
/* Destroys the session's sandboxes, answers what is in flight with `cause`, ends every upstream request and
 * then the upstream's session. `closed` is called from the event loop, when the upstream session has been
 * released. */
void upstream_session_close(struct upstream *upstream, const char *cause,
                            void (*closed)(struct upstream *upstream));

/* For upstream requests. */
struct fetch *upstream_session_fetch(struct upstream_request *upstream_request, const char *method,
                                     struct json body, void (*changed)(void *upstream_request));
void upstream_session_hear_head(struct upstream_request *upstream_request, const struct reader *reader);
/* Returns whether it is a reply. */
bool upstream_session_hear_server(struct upstream_request *upstream_request, struct json message);
void upstream_session_hear_end(struct upstream *upstream, const struct reader *reader);
