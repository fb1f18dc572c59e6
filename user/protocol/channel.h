/* One end of the control socket: a JSON object a line, never blocking. docs/internals/control.md has the
 * messages. */
#pragma once

#include <cjson/cJSON.h>
#include <event2/event.h>
#include <stdbool.h>

#include "base/memory.h"

enum {
    CONTROL_VERSION = 1,
    CHANNEL_MAX_MESSAGE = 1 << 20,
};

struct channel;

/* Either handler may free the channel. */
struct channel_handlers {
    void (*message)(void *context, const cJSON *message);
    /* The last call. `error` is 0 if the peer hung up, or a negative errno. */
    void (*closed)(void *context, int error);
    bool throttles; /* reads nothing while the peer leaves its answers unread; only one end may */
};

/* Takes over `fd`, a connected unix stream socket. */
struct channel *channel_new(struct event_base *base, int fd, const struct channel_handlers *handlers,
                            void *context);
void channel_free(struct channel *channel);

/* Each takes over `message`. A failure shows later, through `closed`. */
void channel_send(struct channel *channel, cJSON *message);
/* Leaves the write to the event loop, so that what the caller does next comes first. */
void channel_send_soon(struct channel *channel, cJSON *message);
/* Nothing waits to be written. */
bool channel_is_idle(const struct channel *channel);
/* Also passes a copy of `fd`. */
void channel_send_fd(struct channel *channel, cJSON *message, int fd);
/* Hands over the descriptor that the peer passed last. Returns -EMFILE if there was no room for it,
 * and -1 if none was passed. */
int channel_take_fd(struct channel *channel);
