/* What the files of a server share. */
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
    struct event *retry; /* of accept() */
    int64_t quiet_until; /* about a lack of descriptors */
    struct ssl_ctx_st *tls;
    char *url;
    bool loopback;
    bool winding_down;
    TAILQ_HEAD(, http_connection) connections; /* by `waiting_since` */
    size_t connection_count;
    size_t surplus_count;
    size_t held;   /* bytes of bodies */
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
        CONNECTION_FLUSHING,  /* its exchange has ended */
        CONNECTION_LINGERING, /* closing at once could reset the connection under the response */
    } state;
    struct exchange *exchange;
    struct event *timer;
    int64_t waiting_since; /* for a request, or for the rest of its head */
    bool surplus;          /* it is over the limit, and was accepted to be told so */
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
/* Its exchange has ended. */
void http_connection_finish(struct http_connection *connection);

/* Adds the connection's output to the server's `unsent` from now on, or takes it out again. */
void unsent_track(struct http_connection *connection);
void unsent_untrack(struct http_connection *connection);
/* The callback of the server's `stall_timer`. */
void unsent_close_stalled(evutil_socket_t fd, short what, void *context);

/* Reads what has come of a request, and hands it to the server's handlers. */
void request_parser_read(struct http_connection *connection);

struct exchange *exchange_new(struct http_connection *connection);
