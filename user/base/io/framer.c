#include "base/io/framer.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    KEPT_CAPACITY = 1 << 20,
};

void framer_release(struct framer *framer)
{
    buffer_release(&framer->buffer);
}

/* Returns what has been handed out, and keeps the rest in memory of its own. */
static struct buffer split(struct framer *framer)
{
    struct buffer spent = framer->buffer;

    framer->buffer = (struct buffer){0};
    buffer_add(&framer->buffer, spent.data + framer->start, spent.length - framer->start);
    buffer_resize(&spent, framer->start);
    framer->start = 0;
    return spent;
}

bool framer_take_long(struct framer *framer, const char *bytes, size_t length, struct buffer *taken)
{
    if (length < KEPT_CAPACITY || length > framer->start ||
        bytes != framer->buffer.data + framer->start - length)
        return false;
    *taken = split(framer);
    return true;
}

void framer_trim(struct framer *framer)
{
    if (!framer->start)
        return;
    if (framer->buffer.capacity > KEPT_CAPACITY) {
        struct buffer spent = split(framer);

        buffer_release(&spent);
    } else {
        buffer_drop(&framer->buffer, framer->start);
        framer->start = 0;
    }
}

/* Asks for huge pages, because a page fault for each small page would cost more than all other work on a long
 * line. Moving the buffer would split its huge pages, so it is given its largest size at once. That uses only
 * address space until it is filled. */
static void make_room_for_long_line(struct framer *framer, size_t size)
{
    struct buffer *buffer = &framer->buffer;

    buffer_reserve(buffer, framer->limit + size - MIN(buffer->length, framer->limit));

    size_t offset = (uintptr_t)buffer->data % (size_t)getpagesize();

    (void)madvise(buffer->data - offset, buffer->capacity + offset, MADV_HUGEPAGE);
}

char *framer_reserve(struct framer *framer, size_t size)
{
    framer_trim(framer);
    if (framer->buffer.length >= KEPT_CAPACITY && framer->buffer.capacity < framer->limit)
        make_room_for_long_line(framer, size);
    return buffer_reserve(&framer->buffer, size);
}

void framer_commit(struct framer *framer, size_t size)
{
    buffer_resize(&framer->buffer, framer->buffer.length + size);
}

void framer_end(struct framer *framer)
{
    framer->ended = true;
}

bool framer_next(struct framer *framer, struct frame *frame)
{
    const char *bytes = buffer_text(&framer->buffer) + framer->start;
    size_t available = framer->buffer.length - framer->start;
    const char *newline = memchr(bytes + framer->scanned, '\n', available - framer->scanned);
    size_t length = newline ? (size_t)(newline - bytes) : available;
    bool oversized = framer->oversized || framer->cuts || length > framer->limit;
    bool last = newline || framer->ended;

    if (!available && !(framer->oversized && framer->ended))
        return false;
    if (!last && !oversized) {
        framer->scanned = available;
        return false;
    }
    *frame = (struct frame){
        .bytes = bytes,
        .length = length + (newline ? 1 : 0),
        .oversized = oversized,
        .first = !framer->oversized,
        .last = last,
    };
    framer->start += frame->length;
    framer->scanned = 0;
    framer->oversized = !last;
    framer->cuts = false;
    return true;
}

struct frame framer_unfinished(const struct framer *framer)
{
    return (struct frame){buffer_text(&framer->buffer) + framer->start, framer->scanned, .first = true};
}

void framer_cut(struct framer *framer)
{
    framer->cuts = true;
}
