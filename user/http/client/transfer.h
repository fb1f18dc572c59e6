/* One HTTP request, and its response as it arrives.
 *
 * A request that the server may have acted on is never sent again. One that it has turned away is, in two
 * cases, and the owner then sees only the last response: after a 307 or 308 within the same origin, and once
 * after a 401 if --upstream-headers has changed. */
#pragma once

#include <event2/buffer.h>

#include "http/client/client.h"

struct http_transfer;

struct http_transfer_request {
    const char *method; /* a constant */
    const char *path;   /* at the destination's origin, or NULL for the destination's own URL */
    const struct evkeyvalq *headers;
    const char *body; /* or NULL; it is JSON unless `headers` has a Content-Type */
    size_t length;
};

struct http_response {
    int status; /* 0 until the head has come */
    struct evkeyvalq headers;
    struct evbuffer *body; /* what has come, for the owner to drain */
    bool ended;
    char *failure;            /* unless NULL, why it ended too soon: a sentence that names the upstream */
    const char *not_followed; /* for a redirect: the rule that it breaks */
    bool request_sent;        /* the server may have the request */
};

/* Copies the request. `changed` is called from the event loop when the response has grown or ended, and may
 * free the transfer. */
struct http_transfer *http_transfer_start(struct http_client *client,
                                          const struct http_transfer_request *request,
                                          void (*changed)(void *owner), void *owner);
/* Closes the connection of one that has not ended. Accepts NULL. */
void http_transfer_free(struct http_transfer *transfer);

/* It has the same address for as long as the transfer lives. */
const struct http_response *http_transfer_response(const struct http_transfer *transfer);
/* Reading stops while much of the response's body is waiting. This resumes it, once that has been drained. */
void http_transfer_resume(struct http_transfer *transfer);

/* The method and the headers of its request. */
struct http_transfer_request http_transfer_sent_request(const struct http_transfer *transfer);
/* False if the request's body is no longer held. A long one is held only while the client has room for it. */
bool http_transfer_can_repeat(const struct http_transfer *transfer);
/* For a request that the server has turned away: forgets the response, and sends the request again with a new
 * value for one header. */
void http_transfer_repeat(struct http_transfer *transfer, const char *name, const char *value);
