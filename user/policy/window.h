/* The amounts that one counter has admitted within a sliding span of time. If the clock steps back, nothing
 * expires early. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    WINDOW_EXACT_ENTRIES = 1024,
    WINDOW_SLICES = 512, /* beyond that many entries, amounts in the same slice of the span share one */
    WINDOW_CLOCK_TOLERANCE_MS = 60000,
};

/* Zero it and set `span`. */
struct window {
    int64_t span;
    struct window_entry *entries; /* a ring, oldest first; NULL until it has held one */
    size_t first;
    size_t count;
    size_t capacity;
};

void window_release(struct window *window);
/* Forgets what is a whole span old. */
void window_expire(struct window *window, int64_t now);
/* Whether it holds a time that is ahead of `now` by more than its span and WINDOW_CLOCK_TOLERANCE_MS. */
bool window_is_ahead(const struct window *window, int64_t now);
/* Moves every amount with a later time back to `time`. */
void window_redate(struct window *window, int64_t time);
/* The time from which `amount`, itself at most `max`, fits; INT64_MIN if it already does. */
int64_t window_opening(const struct window *window, double amount, double max);
void window_add(struct window *window, double amount, int64_t now);
/* Takes back an amount that was added at `time`, unless that is a whole span ago. */
void window_refund(struct window *window, double amount, int64_t time, int64_t now);
/* The time at which the window becomes empty. It must hold something now. */
int64_t window_end(const struct window *window);

/* The stored form: for each entry, oldest first, a little-endian int64 time and double amount. */
void window_encode(const struct window *window, struct buffer *out);
/* Replaces the entries. -EUCLEAN if window_encode() cannot have written these bytes. */
int window_decode(struct window *window, const void *bytes, size_t size);
