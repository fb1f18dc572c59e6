/* One sending of a transfer's request: what libcurl is told, and what it calls back. */
#pragma once

#include "http/client/internal.h"
#include "http/client/transfer.h"

struct attempt {
    struct client_connection *connection; /* NULL once libcurl has finished */
    struct curl_slist *header_lines;
    unsigned headers_version;
    size_t written;    /* bytes of a long body that libcurl has taken */
    int status;        /* of the head that is arriving */
    size_t head_bytes; /* with those of interim responses and of trailers */
    char *abort_cause; /* why a callback has stopped libcurl, or NULL */
    bool paused;
    bool superseded; /* the server has turned it away, and another attempt follows */

    /* Its share of the client's totals. */
    bool undelivered;
    size_t unsent_bytes;
    size_t kept_bytes;
};

struct http_transfer {
    struct http_client *client;
    const char *method;
    char *url;
    struct evkeyvalq headers;
    char *body; /* NULL if there is none, or it is no longer held */
    size_t length;

    struct attempt attempt;
    int redirects;
    bool retried_after_401;
    struct http_response response;

    struct event *wake; /* does what must not be done within a callback of libcurl's */
    void (*changed)(void *owner);
    void *owner;
};

void attempt_begin(struct http_transfer *transfer);
/* Abandons it if it has not finished, and empties the response. */
void attempt_end(struct http_transfer *transfer);
