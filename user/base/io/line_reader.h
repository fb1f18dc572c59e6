/* Lines from a descriptor, read only while they are wanted. */
#pragma once

#include <event2/event.h>

#include "base/io/framer.h"

struct line_reader {
    int fd;
    struct event *event;
    bool wanted; /* no frame is in use, and the next is awaited */
    struct framer framer;
    struct event *wake; /* unless NULL, is made active when more has been read */
};

/* Borrows `fd`, and leaves its flags alone: it is read only once it is ready. */
void line_reader_init(struct line_reader *reader, struct event_base *base, int fd);
void line_reader_release(struct line_reader *reader);

/* Gives a frame, which stays valid until the next call. If there is none yet, the event loop reads more. */
bool line_reader_next(struct line_reader *reader, struct frame *frame);
/* Reads what has been written so far, and takes that for the end. No frame may be in use. */
void line_reader_drain(struct line_reader *reader);
/* Every frame has been given. */
bool line_reader_is_done(const struct line_reader *reader);
/* The writer has closed its end, though there may be more to read. */
bool line_reader_is_hung_up(const struct line_reader *reader);
