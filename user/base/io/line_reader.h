/* Reads lines from a descriptor, and only while the caller is waiting for one. */
#pragma once

#include <event2/event.h>

#include "base/io/framer.h"

struct line_reader {
    int fd;
    struct event *event;
    bool wanted; /* the caller holds no frame, and is waiting for the next */
    struct framer framer;
    struct event *wake; /* made active when more has been read; may be NULL */
};

/* Borrows `fd`. Its flags are not changed, since it is read only when it is ready. */
void line_reader_init(struct line_reader *reader, struct event_base *base, int fd);
void line_reader_release(struct line_reader *reader);

/* Gives a frame, which stays valid until the next call. If there is none yet, the event loop reads more. */
bool line_reader_next(struct line_reader *reader, struct frame *frame);
/* Reads what has been written so far, and treats that as the end of the input. No frame may be in use. */
void line_reader_drain(struct line_reader *reader);
/* Whether the input has ended, and every frame has been handed out. */
bool line_reader_is_done(const struct line_reader *reader);
/* Whether the writer has closed its end. There may still be data to read. */
bool line_reader_is_hung_up(const struct line_reader *reader);
