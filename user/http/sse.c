#include "http/sse.h"

#include <string.h>

#include "base/text.h"

enum {
    LONGEST_RETRY_DIGITS = 9,
};

static void sse_event_release(struct sse_event *event)
{
    buffer_release(&event->data);
    buffer_release(&event->type);
    buffer_release(&event->id);
    *event = (struct sse_event){0};
}

void sse_release(struct sse *sse)
{
    sse_event_release(&sse->event);
    buffer_release(&sse->line);
    *sse = (struct sse){.limit = sse->limit};
}

static void replace(struct buffer *field, const char *value, size_t length)
{
    buffer_resize(field, 0);
    buffer_add(field, value, length);
}

static void take_field(struct sse_event *event, const char *line, size_t size)
{
    const char *colon = memchr(line, ':', size);
    size_t name = colon ? (size_t)(colon - line) : size;
    const char *value = colon ? colon + 1 + (colon[1] == ' ') : line + size;
    size_t length = size - (size_t)(value - line);

    if (name == 4 && memcmp(line, "data", name) == 0) {
        buffer_add_text(&event->data, event->has_data ? "\n" : "");
        buffer_add(&event->data, value, length);
        event->has_data = true;
    } else if (name == 5 && memcmp(line, "event", name) == 0) {
        replace(&event->type, value, length);
    } else if (name == 2 && memcmp(line, "id", name) == 0 && !memchr(value, '\0', length)) {
        replace(&event->id, value, length);
        event->has_id = true;
    } else if (name == 5 && memcmp(line, "retry", name) == 0 && length && length <= LONGEST_RETRY_DIGITS &&
               strspn(value, "0123456789") == length) {
        event->retry = strtol(value, NULL, 10);
    }
}

static void end_line(struct sse *sse)
{
    const char *line = buffer_text(&sse->line);
    size_t skip = sse->begun ? 0 : text_byte_order_mark(line, sse->line.length);

    sse->begun = true;
    if (sse->line.length == skip)
        sse->state = SSE_EVENT;
    else
        take_field(&sse->event, line + skip, sse->line.length - skip);
    buffer_release(&sse->line);
}

static size_t line_length(const char *bytes, size_t length)
{
    size_t count = 0;

    while (count < length && bytes[count] != '\n' && bytes[count] != '\r')
        count++;
    return count;
}

size_t sse_feed(struct sse *sse, const char *bytes, size_t length)
{
    size_t at = 0;

    if (sse->state == SSE_EVENT) {
        sse_event_release(&sse->event);
        sse->state = SSE_PARTIAL;
        sse->size = 0;
    }
    while (at < length && sse->state == SSE_PARTIAL) {
        if (sse->after_cr && bytes[at] == '\n')
            at++;
        sse->after_cr = false;

        size_t count = line_length(bytes + at, length - at);

        sse->size += count;
        if (sse->size > sse->limit) {
            sse->state = SSE_OVERSIZED;
            break;
        }
        buffer_add(&sse->line, bytes + at, count);
        at += count;
        if (at < length) {
            sse->after_cr = bytes[at++] == '\r';
            end_line(sse);
        }
    }
    return at;
}

bool sse_is_message(const struct sse_event *event)
{
    return event->data.length && (!event->type.length || text_equal(event->type.data, "message"));
}

static void add_field(struct buffer *out, const char *name, const char *value, size_t length)
{
    buffer_add_text(out, name);
    buffer_add(out, value, length);
    buffer_add_text(out, "\n");
}

void sse_add_message(struct buffer *out, const char *id, const char *message, size_t length)
{
    if (id)
        add_field(out, "id: ", id, strlen(id));
    buffer_add_text(out, "event: message\ndata: ");
    buffer_add(out, message, length);

    char *end = out->data + out->length;

    /* A CR would end the line, and what follows it could pass for another event. */
    for (char *at = end - length; (at = memchr(at, '\r', (size_t)(end - at)));)
        *at = ' ';
    buffer_add_text(out, "\n\n");
}

void sse_add_event(struct buffer *out, const struct sse_event *event, const char *data, size_t length)
{
    size_t before = out->length;

    if (event->type.length)
        add_field(out, "event: ", event->type.data, event->type.length);
    if (event->has_id)
        add_field(out, "id: ", buffer_text(&event->id), event->id.length);
    if (event->retry)
        buffer_add_format(out, "retry: %ld\n", event->retry);
    for (size_t at = 0, count; data && at <= length; at += count + 1) {
        count = line_length(data + at, length - at);
        add_field(out, "data: ", data + at, count);
    }
    buffer_add_text(out, out->length == before ? ":\n\n" : "\n");
}
