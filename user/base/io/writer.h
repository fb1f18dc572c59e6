/* Writes to a descriptor without blocking, and queues only what the descriptor does not accept at once. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/buffer.h"

struct writer {
    int fd; /* -1 once closed or broken; what is written then is discarded */
    enum {
        WRITER_PLAIN,    /* a file, or a descriptor that does not block */
        WRITER_SOCKET,   /* blocks, but send() can be told not to */
        WRITER_BLOCKING, /* takes PIPE_BUF bytes without blocking whenever it is ready */
    } kind;
    int error; /* the errno that broke it */
    struct buffer queue;
    size_t sent; /* how much of the queue has been written */
    struct event *writable;
    struct event *hang_up;
    struct event *wake; /* made active when the queue has become empty; may be NULL */
};

/* Borrows `fd`, and leaves its flags alone, because other processes may share them. */
int writer_init(struct writer *writer, struct event_base *base, int fd);
void writer_close(struct writer *writer);

void writer_write(struct writer *writer, const char *bytes, size_t length);

/* Takes over `buffer`, and writes its last `length` bytes without copying them. The writer must be open and
 * idle. */
void writer_adopt(struct writer *writer, struct buffer buffer, size_t length);

static inline bool writer_is_idle(const struct writer *writer)
{
    return !writer->queue.length;
}

/* Whether the reader of a pipe has taken all that was written. */
bool writer_is_read(const struct writer *writer);
