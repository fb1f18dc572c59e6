/* One end of the control socket: a JSON object a line, never blocking. docs/internals/control.md has the
 * messages. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "protocol/messages.h"

enum {
    CHANNEL_MAX_MESSAGE = 1 << 20,
};

struct channel;

/* Either handler may free the channel. */
struct channel_handlers {
    /* `error` is NULL for a good message. Otherwise the op is OP_UNKNOWN, or a member is bad and the others
     * have been read. Both last only until the handler returns. */
    void (*message)(void *context, const struct control_message *message, const struct error *error);
    /* No handler is called after this one. `error` is 0 if the peer hung up, or a negative errno. */
    void (*closed)(void *context, int error);
    bool throttles; /* reads nothing while the peer leaves its answers unread; only one end may */
    enum control_direction receives;
};

/* Takes over `fd`, a connected unix stream socket. */
struct channel *channel_new(struct event_base *base, int fd, const struct channel_handlers *handlers,
                            void *context);
void channel_free(struct channel *channel);

/* Each borrows `message`. A failure shows later, through `closed`. */
void channel_send(struct channel *channel, const struct control_message *message);
/* Leaves the write to the event loop, so that what the caller does next comes first. */
void channel_send_soon(struct channel *channel, const struct control_message *message);
/* Also passes a copy of `fd`. */
void channel_send_fd(struct channel *channel, const struct control_message *message, int fd);
/* Sends a text that is no control message, and an LF. */
void channel_send_line(struct channel *channel, const char *line);

/* Whether nothing waits to be written. */
bool channel_is_idle(const struct channel *channel);
/* Hands over the descriptor that the peer passed last. Returns -EMFILE if there was no room for it,
 * and -1 if none was passed. */
int channel_take_fd(struct channel *channel);
