#include "mcp/partial_message.h"

#include <sys/param.h>

#include "mcp/id.h"

enum {
    MAX_PART = 2 * ID_MAX_LENGTH,
};

void outline_release(struct outline *outline)
{
    buffer_release(&outline->id);
    buffer_release(&outline->part);
    *outline = (struct outline){0};
}

static void end_part(struct outline *outline, char delimiter)
{
    struct json part = skim_trim(buffer_text(&outline->part), outline->part.length);

    if (outline->place == OUTLINE_ID) {
        buffer_resize(&outline->id, 0);
        if (outline->part.length < MAX_PART)
            buffer_add(&outline->id, part.start, part.length);
    }
    if (delimiter == ':') {
        outline->has_method |= skim_string_is(part, "method");
        outline->has_result |= skim_string_is(part, "result");
        outline->has_error |= skim_string_is(part, "error");
        outline->place = skim_string_is(part, "id") ? OUTLINE_ID : OUTLINE_VALUE;
    } else {
        outline->place = delimiter == ',' ? OUTLINE_KEY : OUTLINE_AFTER;
    }
    buffer_resize(&outline->part, 0);
}

void outline_add(struct outline *outline, const char *bytes, size_t length)
{
    size_t at = 0;

    if (outline->place == OUTLINE_BEFORE) {
        struct json text = skim_trim(bytes, length);

        if (!text.length)
            return;
        outline->place = skim_opens(text, '{') ? OUTLINE_KEY : OUTLINE_AFTER;
        at = (size_t)(text.start - bytes) + 1;
    }
    while (at < length && outline->place != OUTLINE_AFTER) {
        size_t size = skim_to_delimiter(&outline->skim, bytes + at, length - at);

        if (outline->place != OUTLINE_VALUE)
            buffer_add(&outline->part, bytes + at, MIN(size, MAX_PART - outline->part.length));
        at += size;
        if (at < length)
            end_part(outline, bytes[at++]);
    }
}

bool outline_is_reply(const struct outline *outline)
{
    return !outline->has_method && (outline->has_result || outline->has_error);
}

struct json outline_id(const struct outline *outline)
{
    struct json id = {outline->id.data, outline->id.length};

    return id_is_valid(id) ? id : (struct json){0};
}
