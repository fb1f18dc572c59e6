/* Connections to one destination: made without blocking, and kept for a while once they are idle. */
#pragma once

#include <event2/bufferevent.h>

#include "http/client/target.h"

struct pool;
struct dial;

/* What a pool's fetches hold. They keep it up to date. */
struct load {
    size_t fetches;
    size_t unsent; /* bytes of bodies that have not been written whole */
};

struct pool *pool_new(struct event_base *base, const struct destination *destination);
/* No dial may be left. Accepts NULL. */
void pool_free(struct pool *pool);
/* `guard` is asked before a connection is handed over, and returns NULL or why it must not be. */
void pool_guard(struct pool *pool, const char *(*guard)(void *context), void *context);
const struct destination *pool_destination(const struct pool *pool);
struct load *pool_load(struct pool *pool);

/* Hands over an idle connection, or returns NULL. */
struct bufferevent *pool_take(struct pool *pool);
/* Takes over one that may be used again for `lifetime` milliseconds. */
void pool_keep(struct pool *pool, struct bufferevent *connection, int64_t lifetime);
/* Whether a request still waits for its connection. */
bool pool_is_dialling(const struct pool *pool);
void pool_flush(struct pool *pool);

/* Hands over a new connection, whose certificate has been verified, or gives the cause of the failure. It is
 * called from the event loop, and ends the dial. */
typedef void dial_callback(void *context, struct bufferevent *connection, const char *failure);
struct dial *pool_dial(struct pool *pool, dial_callback *callback, void *context);
/* Accepts NULL. */
void dial_cancel(struct dial *dial);
