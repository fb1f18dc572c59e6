/* Carries a request to the upstream as an upstream request, and the answer back in the form that the upstream
 * gave it. */
#pragma once

#include "transport/proxy/proxy.h"
#include "transport/proxy_upstream/task_owners.h"
#include "transport/upstream/session.h"

/* An MCP session at an upstream. */
struct proxied_session {
    struct mcp_session mcp_session; /* first, so that it converts to the whole */
    struct gate_client client;
    struct upstream upstream;
    struct upstream_server *upstream_server;
    struct task_owners *task_owners; /* NULL in a session, whose task ids may be its own alone */
    struct exchange *deletion;       /* is answered at its end */
    bool shared;
    uint64_t last_scope;
    struct buffer undelivered_events; /* events of the gate's that wait for a stream */
};

/* Takes over the request, which has joined the proxied session. */
void proxied_request_start(struct proxied_session *proxied_session, struct http_request *request);
/* For `liaison.stray`. */
void proxied_request_keep_undelivered(struct upstream *upstream, const char *bytes, size_t length);
