/* One MCP session with an HTTP upstream, and its gate. docs/guide/upstream.md describes it. */
#pragma once

#include "transport/upstream/mcp_headers.h"
#include "transport/upstream/renewal.h"
#include "transport/upstream/request.h"

#define UPSTREAM_SESSION_HEADER "Mcp-Session-Id"
#define UPSTREAM_ACCEPT_FOR_POST "application/json, text/event-stream"

struct upstream_session {
    struct gate gate;
    struct http_client *http;
    TAILQ_HEAD(upstream_request_list, upstream_request) requests; /* newest first */
    /* Carries the requests that the gate makes itself. Its `authorization` is the last one that the upstream
     * accepted from a client. */
    struct upstream_request *own_request;
    struct mcp_headers mcp_headers;
    char *id;      /* the upstream's, or NULL */
    char *version; /* the one that the handshake settled on, or NULL */
    struct renewal renewal;
    bool expired; /* the upstream has forgotten the session, and no new one could take its place */

    /* Unless NULL, takes a message of the gate's whose request has no owner any more. */
    void (*undelivered)(struct upstream_session *session, const char *bytes, size_t length);
    /* Unless NULL, is called when a new session has taken the place of one that the upstream forgot. */
    void (*renewed)(struct upstream_session *session);
    void *owner;

    enum {
        UPSTREAM_SESSION_OPEN,
        UPSTREAM_SESSION_CLOSING,
        UPSTREAM_SESSION_DELETING,
    } state;
    const char *close_cause;
    bool unreachable; /* the server has gone, so closing sends it nothing */
    void (*closed)(struct upstream_session *session);
    struct event *close_timer;
    struct http_transfer *deletion;
};

void upstream_session_init(struct upstream_session *session, struct gate_client *client,
                           struct http_client *http, void *owner);
/* Destroys the session's sandboxes, answers what is in flight with `cause`, ends every request, and sends the
 * upstream a DELETE. `closed` is called from the event loop when the session has been released. */
void upstream_session_close(struct upstream_session *session, const char *cause,
                            void (*closed)(struct upstream_session *session));
/* Whether a client with this Authorization header, which may be NULL, may end the session. If the upstream
 * has accepted one in it, that must be the same, because the destroys and the DELETE are sent with it. */
bool upstream_session_may_be_ended_by(const struct upstream_session *session, const char *authorization);

/* The rest is for request.c. */

/* Sends an HTTP request with the session's headers. `body.start` is NULL if it has no body. */
struct response_reader *upstream_session_send(struct upstream_request *request, const char *method,
                                              struct json body, void (*changed)(void *request));
/* Each learns what it can about the session. The second returns whether the message is a reply or a batch. */
void upstream_session_observe_head(struct upstream_request *request, const struct response_reader *reader);
bool upstream_session_observe_message(struct upstream_request *request, struct json message);
