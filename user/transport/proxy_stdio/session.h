/* A session with a stdio server of its own. A grant's modern requests share one. */
#pragma once

#include "base/io/line_reader.h"
#include "gate/rpc/request.h"
#include "transport/proxy/response.h"
#include "transport/stdio/server_stdin.h"

/* The message of one POST, and the way back to whoever sent it. It lasts as long as its requests do. */
struct post {
    struct route route; /* first, so that it converts to the whole */
    struct stdio_session *stdio_session;
    TAILQ_ENTRY(post) entry;
    enum {
        POST_QUEUED,
        POST_WITH_GATE,
        POST_SENT,
    } state;
    struct stream stream;
    struct buffer line;  /* until the gate has had it */
    struct buffer id;    /* as the client sent it */
    struct buffer token; /* the same, of its progress */
    char alias[24];      /* in a shared stdio session, what the server knows for both */
    bool is_batch;
    bool initializes;
    bool discovers;
    bool long_lived;
    bool internal; /* the proxy's own, with no client */
};

struct stdio_session {
    struct mcp_session mcp_session; /* first, so that it converts to the whole */
    bool shared;
    struct gate_session session;
    struct event *wake;
    TAILQ_HEAD(post_list, post) posts; /* oldest first */
    uint64_t last_number;
    struct stream get_stream;        /* the session's GET */
    struct exchange *delete_request; /* its DELETE */
    bool died;                       /* it ends though nobody asked for that */
    bool over;                       /* what is still asked fails */

    bool connected; /* the rest has been set up */
    struct route route;
    struct gate gate;
    struct server_stdin server_stdin;
    struct line_reader reader;
    struct partial_message partial; /* of a line that is too long */
    bool post_with_gate;
    bool line_with_gate;
};

/* Opens a session for the request, which gets its MCP session. */
struct stdio_session *stdio_session_new(struct proxy *proxy, struct http_request *request);

static inline void stdio_session_wake(struct stdio_session *stdio_session)
{
    event_active(stdio_session->wake, EV_TIMEOUT, 0);
}

/* Takes over the request's exchange. */
void post_new(struct stdio_session *stdio_session, struct http_request *request);
/* Gives a GET the events after the one numbered `after`, or an error if the reply is no longer kept. */
void post_resume(struct post *post, struct http_request *request, uint64_t after);
void post_give_to_gate(struct post *post);
/* Ends what has nothing more to wait for, and cancels what nobody waits for. */
void posts_settle(struct stdio_session *stdio_session);
/* Answers every request with an error that gives `cause`, and frees every post. */
void posts_fail(struct stdio_session *stdio_session, const char *cause);
/* One message, from the server or the gate. */
void post_deliver(struct post *post, struct json message);

/* Finds the stream for one message of the server's. */
void demux_message(struct stdio_session *stdio_session, struct json message);
