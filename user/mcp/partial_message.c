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

static void take_key(struct partial_message *partial, struct json key)
{
    partial->place = PARTIAL_MESSAGE_VALUE;
    if (partial->in_result) {
        partial->has_content |=
            lenient_string_is(key, "content") || lenient_string_is(key, "structuredContent");
        if (lenient_string_is(key, "isError"))
            partial->place = PARTIAL_MESSAGE_IS_ERROR;
        return;
    }
    partial->has_method |= lenient_string_is(key, "method");
    if (lenient_string_is(key, "error")) {
        partial->has_error = true;
        partial->place = PARTIAL_MESSAGE_ERROR;
    }
    if (lenient_string_is(key, "id"))
        partial->place = PARTIAL_MESSAGE_ID;
    if (lenient_string_is(key, "result")) {
        partial->has_result = true;
        partial->place = PARTIAL_MESSAGE_RESULT;
    }
}

static void end_part(struct partial_message *partial, char delimiter)
{
    struct json part = lenient_trim(buffer_text(&partial->part), partial->part.length);

    if (partial->place == PARTIAL_MESSAGE_ID) {
        buffer_resize(&partial->id, 0);
        if (partial->part.length < MAX_PART)
            buffer_add(&partial->id, part.start, part.length);
    }
    if (partial->place == PARTIAL_MESSAGE_IS_ERROR)
        partial->is_error = lenient_opens(part, 't');
    if (delimiter == ':') {
        take_key(partial, part);
    } else if (delimiter == ',') {
        partial->place = PARTIAL_MESSAGE_KEY;
    } else {
        partial->is_whole = !partial->in_result;
        partial->place = partial->in_result ? PARTIAL_MESSAGE_VALUE : PARTIAL_MESSAGE_AFTER;
        partial->in_result = false;
    }
    buffer_resize(&partial->part, 0);
}

/* Looks at the start of a value, and goes into the message or its result if that is an object. Returns how
 * many bytes it has taken. */
static size_t enter(struct partial_message *partial, const char *bytes, size_t length)
{
    struct json text = lenient_trim(bytes, length);
    bool is_result = partial->place == PARTIAL_MESSAGE_RESULT;

    if (!text.length)
        return length;
    if (partial->place == PARTIAL_MESSAGE_ERROR) {
        partial->has_error_object = lenient_opens(text, '{');
        partial->place = PARTIAL_MESSAGE_VALUE;
        return 0;
    }
    if (!lenient_opens(text, '{')) {
        partial->place = is_result ? PARTIAL_MESSAGE_VALUE : PARTIAL_MESSAGE_AFTER;
        return 0;
    }
    partial->place = PARTIAL_MESSAGE_KEY;
    partial->in_result = is_result;
    return (size_t)(text.start - bytes) + 1;
}

void partial_message_add(struct partial_message *partial, const char *bytes, size_t length)
{
    size_t at = 0;

    while (at < length && partial->place != PARTIAL_MESSAGE_AFTER) {
        if (partial->place == PARTIAL_MESSAGE_BEFORE || partial->place == PARTIAL_MESSAGE_RESULT ||
            partial->place == PARTIAL_MESSAGE_ERROR) {
            at += enter(partial, bytes + at, length - at);
            continue;
        }

        size_t size = lenient_to_delimiter(&partial->cursor, bytes + at, length - at);

        if (partial->place != PARTIAL_MESSAGE_VALUE)
            buffer_add(&partial->part, bytes + at, MIN(size, MAX_PART - partial->part.length));
        at += size;
        if (at < length)
            end_part(partial, bytes[at++]);
    }
    partial->is_whole = partial->is_whole && !lenient_trim(bytes + at, length - at).length;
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
