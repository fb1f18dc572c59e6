/* Forwards a client's HTTP request to the upstream, and returns the response in the form that the upstream
 * gave it. */
#pragma once

#include "transport/proxy/proxy.h"
#include "transport/proxy_upstream/oauth.h"
#include "transport/proxy_upstream/task_owners.h"
#include "transport/upstream/session.h"

/* An MCP session of the proxy's, and the session at the upstream that serves it. */
struct proxied_session {
    struct mcp_session mcp_session; /* first, so that it converts to the whole */
    struct gate_client client;
    struct upstream_session upstream;
    struct upstream_server *server;
    struct oauth_relay *oauth_relay;
    struct task_owners
        *task_owners;          /* NULL if the upstream keeps tasks apart by session, or with one grant */
    struct exchange *deletion; /* a client's DELETE, which is answered when the session has ended */
    bool shared;               /* by all requests of a grant that have no session id */
    uint64_t last_scope;
    struct buffer undelivered_events; /* replies of the gate's that wait for the client to open a stream */
};

/* Takes over the request, which has joined the session. */
void proxied_request_start(struct proxied_session *parent, struct http_request *incoming);
/* For `undelivered` of struct upstream_session. */
void proxied_request_keep_undelivered(struct upstream_session *session, const char *bytes, size_t length);
