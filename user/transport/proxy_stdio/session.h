/* An MCP session with a stdio server of its own. All the modern requests of a grant share one. */
#pragma once

#include "transport/proxy/proxy.h"
#include "transport/proxy_stdio/stream.h"
#include "transport/stdio/server.h"

struct stdio_session {
    struct mcp_session mcp_session; /* first, so that it converts to the whole */
    bool shared;                    /* it serves modern requests, so their ids are rewritten */
    struct gate_session session;
    struct stdio_server server;
    struct event *wake;
    TAILQ_HEAD(post_list, post) posts; /* oldest first */
    uint64_t last_post_number;
    bool post_with_gate;             /* the gate takes one message at a time, and has one now */
    struct stream get_stream;        /* carries the server's messages that belong to no request */
    struct exchange *delete_request; /* is answered once the session has ended */
    bool ended_by_itself;            /* no client, time limit or stop of the proxy ended it */
    bool failing_posts;              /* it has ended, and the requests that are left are getting errors */
};

/* Opens a session, and joins the request to it. It frees itself after its end. */
struct stdio_session *stdio_session_new(struct proxy *proxy, struct kept_events *all_kept,
                                        struct http_request *request);

/* Has the event loop do whatever work the session has. */
static inline void stdio_session_wake(struct stdio_session *stdio_session)
{
    event_active(stdio_session->wake, EV_TIMEOUT, 0);
}
