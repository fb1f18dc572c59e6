/* The gate's side of the control socket: requests that are answered or time out, and never block. */
#pragma once

#include "gate/link/fast_reply.h"
#include "gate/link/pending.h"

struct link;

struct link_handlers {
    void (*stopped)(void *context, int64_t number, const char *text);
    /* An operator has decided a held call. */
    void (*decision)(void *context, const cJSON *message);
    /* The daemon has learned whether a tool spawns. */
    void (*spawns)(void *context, const char *tool, bool spawns);
    /* Tells whether the host has a ceiling now, and lends the descriptor that came with it, or -1. */
    void (*ceiling)(void *context, bool present, int fd);
    /* Gives the `resume` for a new connection. `calls` has the calls whose fate has been asked for: it adds
     * those that still run, and takes the array over. */
    cJSON *(*resume)(void *context, cJSON *calls);
    /* A new daemon has taken the session over. */
    void (*resumed)(void *context);
    /* The last call. `message` is that of the daemon's `error`, or NULL if it just went away. */
    void (*lost)(void *context, const char *message);
};

/* Takes over `fd`. The daemon has `wait_ms` to answer a request. */
struct link *link_new(struct event_base *base, int fd, int64_t wait_ms, const struct link_handlers *handlers,
                      void *context);
void link_free(struct link *link);
/* From now on, a connection that drops is made again, until the session closes. Borrows `address`. */
void link_persist(struct link *link, const char *address);
/* Closes the socket for good. What is still unanswered times out. */
void link_hang_up(struct link *link);

/* Each takes over `message`. `callback` is called from the event loop, never from here, and `context` must
 * live until that has run for the last time. */
void link_tell(struct link *link, cJSON *message);
void link_ask(struct link *link, cJSON *message, answer_callback *callback, void *context);
void link_ask_fd(struct link *link, cJSON *message, int fd, answer_callback *callback, void *context);
/* Whether nothing has happened since the verdict that gave `mark`. */
bool link_allows_fast_reply(const struct link *link, struct activity_mark mark);
/* As link_tell(), for a link that is calm: the message goes once the caller is back in the event loop. */
void link_tell_soon(struct link *link, cJSON *message);
/* Drops the answers that would go to `context`. */
void link_forget(struct link *link, const void *context);

/* Hands `listen` each `record` and `sync`, which only a tap gets. */
void link_listen(struct link *link, void (*listen)(void *context, const cJSON *message), void *context);
/* Hands over the descriptor that came with an answer, or returns -1. */
int link_take_fd(struct link *link);

/* If the connection is down, tries to make it now. Returns whether there is one. */
bool link_connect(struct link *link);
/* Whether the daemon has a dashboard, and so wants to hear of tools and latencies. */
bool link_is_watched(const struct link *link);
/* False once the session is closing or lost, and from a request timing out until a daemon next speaks or
 * takes a connection. Requests then time out at once. */
bool link_is_up(const struct link *link);
