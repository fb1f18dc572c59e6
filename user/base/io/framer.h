/* Cuts a stream into lines, in time linear in its length. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum {
    FRAMER_MAX_LINE = 64 << 20,
};

/* A line, with its LF if it has one. A line over the limit comes in pieces, as it arrives. */
struct frame {
    const char *bytes;
    size_t length;
    bool oversized;
    bool first; /* this is the line's first piece, or the whole line */
    bool last;  /* this is its last piece, or the whole line */
};

/* Zero it, then set `limit`. */
struct framer {
    size_t limit; /* bytes before the LF */
    struct buffer buffer;
    size_t start;   /* of what has not been handed out */
    size_t scanned; /* bytes from `start` that hold no LF */
    bool oversized; /* within a line that is over the limit */
    bool cuts;      /* see framer_cut() */
    bool ended;
};

void framer_release(struct framer *framer);
/* Where the next `size` bytes go. Frames handed out so far become invalid. */
char *framer_reserve(struct framer *framer, size_t size);
/* Adds `size` of the reserved bytes to the input. */
void framer_commit(struct framer *framer, size_t size);
/* Marks the end of the input. What is left becomes the last line. */
void framer_end(struct framer *framer);
bool framer_next(struct framer *framer, struct frame *frame);
/* After framer_next() has returned false: the start of the unfinished line. Its length is 0 if there is none.
 */
struct frame framer_unfinished(const struct framer *framer);
/* Makes that line come in pieces, as if it were over the limit. */
void framer_cut(struct framer *framer);
/* Lets the caller keep a long line without copying it. If `bytes` is the last frame handed out, and is long,
 * this moves the framer's memory into `taken` and returns true. The frame is then the end of `taken`. */
bool framer_take_long(struct framer *framer, const char *bytes, size_t length, struct buffer *taken);

/* Gives back the memory of long lines. Frames handed out so far become invalid. */
void framer_trim(struct framer *framer);
