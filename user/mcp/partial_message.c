#include "mcp/partial_message.h"

#include <sys/param.h>

#include "mcp/id.h"

enum {
    MAX_PART = 2 * ID_MAX_LENGTH,
};

void partial_message_release(struct partial_message *partial)
{
    buffer_release(&partial->id);
    buffer_release(&partial->part);
    *partial = (struct partial_message){0};
}

static void end_part(struct partial_message *partial, char delimiter)
{
    struct json part = lenient_trim(buffer_text(&partial->part), partial->part.length);

    if (partial->place == PARTIAL_MESSAGE_ID) {
        buffer_resize(&partial->id, 0);
        if (partial->part.length < MAX_PART)
            buffer_add(&partial->id, part.start, part.length);
    }
    if (delimiter == ':') {
        partial->has_method |= lenient_string_is(part, "method");
        partial->has_result |= lenient_string_is(part, "result");
        partial->has_error |= lenient_string_is(part, "error");
        partial->place = lenient_string_is(part, "id") ? PARTIAL_MESSAGE_ID : PARTIAL_MESSAGE_VALUE;
    } else {
        partial->place = delimiter == ',' ? PARTIAL_MESSAGE_KEY : PARTIAL_MESSAGE_AFTER;
    }
    buffer_resize(&partial->part, 0);
}

void partial_message_add(struct partial_message *partial, const char *bytes, size_t length)
{
    size_t at = 0;

    if (partial->place == PARTIAL_MESSAGE_BEFORE) {
        struct json text = lenient_trim(bytes, length);

        if (!text.length)
            return;
        partial->place = lenient_opens(text, '{') ? PARTIAL_MESSAGE_KEY : PARTIAL_MESSAGE_AFTER;
        at = (size_t)(text.start - bytes) + 1;
    }
    while (at < length && partial->place != PARTIAL_MESSAGE_AFTER) {
        size_t size = lenient_to_delimiter(&partial->cursor, bytes + at, length - at);

        if (partial->place != PARTIAL_MESSAGE_VALUE)
            buffer_add(&partial->part, bytes + at, MIN(size, MAX_PART - partial->part.length));
        at += size;
        if (at < length)
            end_part(partial, bytes[at++]);
    }
}

bool partial_message_is_reply(const struct partial_message *partial)
{
    return !partial->has_method && (partial->has_result || partial->has_error);
}

struct json partial_message_id(const struct partial_message *partial)
{
    struct json id = {partial->id.data, partial->id.length};

    return id_is_valid(id) ? id : (struct json){0};
}
