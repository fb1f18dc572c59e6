/* The server's stdin. The daemon must hear `ready` before the server can act on a call, and not before the
 * server's launchers have all started, or one of them would be charged to that call. */
#pragma once

#include "base/io/writer.h"
#include "gate/session/session.h"

struct feed {
    struct writer writer;
    struct session *session;
    enum {
        FEED_STARTING,
        FEED_PROBING, /* a call's first byte is written; the server is up once it has read it */
        FEED_ASKING,
        FEED_READY,
    } state;
    struct buffer held;
    int64_t first_read_ms; /* when that byte was read, or 0 */
    struct event *timer;
};

/* Borrows `fd`, a pipe. */
int feed_init(struct feed *feed, struct session *session, int fd);
void feed_release(struct feed *feed);

void feed_write(struct feed *feed, const char *bytes, size_t length, bool has_call);
/* The server has shown that it is up. */
void feed_set_ready(struct feed *feed);

/* For a command that has exited while its session was in use: says so on stderr, if it looks like a launcher
 * that left the server in the background. `output_fd` is the gate's end of its stdout. */
void feed_warn_of_launcher(const struct feed *feed, int output_fd);

static inline bool feed_is_starting(const struct feed *feed)
{
    return feed->state == FEED_STARTING || feed->state == FEED_PROBING;
}

static inline bool feed_is_idle(const struct feed *feed)
{
    return !feed->held.length && writer_is_idle(&feed->writer);
}
