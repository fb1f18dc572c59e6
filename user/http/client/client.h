/* An HTTP/1.1 client for one destination: libcurl on an event loop. transfer.h makes its requests. */
#pragma once

#include <event2/event.h>
#include <netdb.h>

#include "http/client/destination.h"

struct http_client;

/* What the client's transfers hold. */
struct http_client_load {
    size_t transfers;
    size_t undelivered; /* transfers that have not reached the server yet, or that it is likely to redirect */
    size_t unsent_bytes; /* of bodies that have not been written whole */
};

/* Returns NULL, or why the request must not be sent. It may call http_client_close_idle(). */
typedef const char *http_client_guard(void *context);

/* The destination must outlast the client. */
struct http_client *http_client_new(struct event_base *base, const struct destination *destination);
/* No transfer may be left. Accepts NULL. */
void http_client_free(struct http_client *client);

/* Makes the client connect to these addresses alone: it uses no proxy, and looks up no name. Call it before
 * the first transfer. */
void http_client_pin(struct http_client *client, const struct addrinfo *addresses);
/* `guard` is asked about each request, when that has its connection and is about to be written. */
void http_client_set_guard(struct http_client *client, http_client_guard *guard, void *context);

const struct destination *http_client_destination(const struct http_client *client);
const struct http_client_load *http_client_load(const struct http_client *client);
/* Between these two calls, a request that the server has turned away waits to be repeated. It counts as
 * undelivered. */
void http_client_begin_delay(struct http_client *client);
void http_client_end_delay(struct http_client *client);
/* Whether --upstream-headers sets this header, and so overrides a request's own. */
bool http_client_has_header(const struct http_client *client, const char *name);
/* Closes the connections that no transfer is using. */
void http_client_close_idle(struct http_client *client);
