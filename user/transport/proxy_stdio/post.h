/* The message of one POST, and the stream back to the client that sent it. */
#pragma once

#include "gate/rpc/request.h"
#include "transport/proxy_stdio/session.h"

/* It lasts as long as the JSON-RPC requests in its message do, and then while a client may resume it. */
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
    struct buffer line;           /* the message, until the gate has finished with it */
    struct buffer id;             /* as the client sent it */
    struct buffer progress_token; /* as the client sent it */
    char server_id[24];           /* what a shared server sees in the place of both; otherwise empty */
    bool is_batch;
    bool initializes;
    bool discovers; /* its method is `server/discover` */
    bool long_lived;
    bool internal; /* the proxy wrote it, so it has no client */
};

/* Queues the request's message, and takes over its exchange. */
void post_new(struct stdio_session *stdio_session, struct http_request *request);
/* Gives a GET the events after the one numbered `after`, or an error if the reply is no longer kept. */
void post_resume(struct post *post, struct http_request *request, uint64_t after);
void post_give_to_gate(struct post *post);
/* Sends one message of the server or the gate to the client. */
void post_deliver(struct post *post, struct json message);

/* Frees the posts that have nothing more to wait for, and cancels modern requests whose client has gone. */
void post_settle_all(struct stdio_session *stdio_session);
/* Answers every request with an error that gives `cause`, and frees every post. */
void post_fail_all(struct stdio_session *stdio_session, const char *cause);
