/* The gate's side of the control socket: questions that are answered or time out, and never block. */
#pragma once

#include <event2/event.h>

#include "control/fields.h"

enum {
    LINK_PATIENCE = 5000, /* milliseconds for an answer in the middle of a session */
};

struct link;

struct link_handlers {
    void (*stopped)(void *context, int64_t number, const char *text);
    /* The last call. `message` is that of the daemon's `error`, or NULL if it just went away. */
    void (*lost)(void *context, const char *message);
};

/* Called from the event loop, never from link_ask(), with the question's `n`. `answer` is NULL if the daemon
 * stayed silent; should it answer after all, a second call follows. */
typedef void link_callback(void *context, int64_t number, const cJSON *answer);

/* Takes over `fd`. */
struct link *link_new(struct event_base *base, int fd, const struct link_handlers *handlers, void *context);
void link_free(struct link *link);
/* Closes the socket. What is still unanswered times out. */
void link_hang_up(struct link *link);

/* Each takes over `message`. `context` must live until the event loop has run for the last time. */
void link_tell(struct link *link, cJSON *message);
void link_ask(struct link *link, cJSON *message, link_callback *callback, void *context);
void link_ask_fd(struct link *link, cJSON *message, int fd, link_callback *callback, void *context);

/* False once the session is closing or lost, and from a question timing out until the daemon next speaks.
 * Questions then time out at once. */
bool link_is_up(const struct link *link);
