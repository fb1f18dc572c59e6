/* The server and its connections. This header is private to http/server. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "base/list.h"
#include "http/parser.h"
#include "http/server/server.h"

struct http_server {
    const struct http_server_options *options;
    const struct http_server_handlers *handlers;
    void *context;
    struct event_base *base;
    int fd;
    struct event *acceptor;
    struct event *accept_timer; /* ends the pause after accept() has failed */
    int64_t quiet_until;        /* a lack of descriptors is not reported again before then */
    struct ssl_ctx_st *tls;
    char *url;
    bool loopback;
    bool winding_down;
    TAILQ_HEAD(, http_connection) connections; /* by `waiting_since`, oldest first */
    size_t connection_count;
    size_t surplus_count;
    size_t held;   /* bytes of request bodies in memory */
    size_t unsent; /* bytes of responses that the kernel has not taken */
    struct event *stall_timer;
};

struct http_connection {
    struct http_server *server;
    TAILQ_ENTRY(http_connection) entry;
    struct bufferevent *socket;
    enum {
        CONNECTION_IDLE,
        CONNECTION_HEAD,
        CONNECTION_BODY,
        CONNECTION_SERVED,
        CONNECTION_FLUSHING,  /* its exchange has ended, and the rest of the response is being sent */
        CONNECTION_LINGERING, /* closing at once could reset it before the client has read the response */
    } state;
    struct exchange *exchange;
    struct event *timer;
    int64_t waiting_since; /* when it began to wait for a request, or for the rest of its head */
    bool surplus;          /* it is over `max_connections`, and was accepted only to be refused */
    bool keep_alive;
    uint64_t group;        /* of its last response; see exchange_set_group() */
    int64_t stalled_since; /* when its client last took a byte, or had none to take */

    struct http1_parser *parser; /* NULL until the first request */
    size_t head_size;
    enum http1_part last_part; /* of the head */
    enum pause_reason {
        PAUSE_NONE,
        PAUSE_HEAD_END,
        PAUSE_REQUEST_END,
        PAUSE_BODY_TOO_LARGE,
        PAUSE_NO_ROOM,
    } pause_reason;
};

/* Takes over `fd`. */
void http_connection_new(struct http_server *server, int fd, bool surplus);
void http_connection_free(struct http_connection *connection);
/* Is called when its exchange has ended. */
void http_connection_finish(struct http_connection *connection);

/* Adds the connection's output to the server's `unsent` from now on, or takes it out again. */
void unsent_track(struct http_connection *connection);
void unsent_untrack(struct http_connection *connection);
/* Disconnects the clients that have stalled longest, until the server's `unsent` is within its limit. */
void unsent_close_stalled(struct http_server *server);

/* Reads what has come of a request, and hands it to the server's handlers. */
void request_parser_read(struct http_connection *connection);

struct exchange *exchange_new(struct http_connection *connection);
