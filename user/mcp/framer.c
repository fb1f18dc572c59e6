#include "mcp/framer.h"

#include <string.h>

enum {
    KEPT_CAPACITY = 1 << 20,
};

void framer_release(struct framer *framer)
{
    buffer_release(&framer->buffer);
}

void framer_trim(struct framer *framer)
{
    struct buffer *buffer = &framer->buffer;

    if (!framer->start)
        return;
    if (buffer->capacity > KEPT_CAPACITY) {
        struct buffer rest = {0};

        buffer_add(&rest, buffer->data + framer->start, buffer->length - framer->start);
        buffer_release(buffer);
        *buffer = rest;
    } else {
        buffer_drop(buffer, framer->start);
    }
    framer->start = 0;
}

char *framer_reserve(struct framer *framer, size_t size)
{
    framer_trim(framer);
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
    bool oversized = framer->oversized || length > framer->limit;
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
    return true;
}
