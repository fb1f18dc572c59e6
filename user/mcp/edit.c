#include "mcp/edit.h"

#include <assert.h>
#include <stdint.h>

#include "mcp/json_lenient.h"

static void add_between(struct buffer *out, const char *start, const char *end)
{
    buffer_add(out, start, (size_t)(end - start));
}

static void add_comma(struct buffer *out, size_t opened)
{
    if (out->length > opened)
        buffer_add_text(out, ",");
}

void edit_object(struct buffer *out, struct json object, const struct edit_change *changes, size_t count)
{
    const char *delimiter = object.start;
    uint32_t made = 0;

    assert(count <= 8 * sizeof(made));
    buffer_add_text(out, "{");

    size_t opened = out->length;

    for (struct json part = {0}; lenient_next(object, &part);) {
        const char *start = delimiter + 1;
        struct json key = part;
        size_t i = 0;

        if (!lenient_next(object, &part))
            break;
        delimiter = lenient_delimiter_after(object, part);
        while (i < count && !lenient_string_is(key, changes[i].name))
            i++;

        /* A repeated key is dropped, or its new value would be written once for each repetition. */
        if (i < count && made & 1U << i)
            continue;

        struct json value = i < count ? changes[i].value : part;

        made |= i < count ? 1U << i : 0;
        if (!value.length)
            continue;
        add_comma(out, opened);
        add_between(out, start, part.start);
        buffer_add(out, value.start, value.length);
        add_between(out, part.start + part.length, delimiter);
    }
    for (size_t i = 0; i < count; i++) {
        if (made & 1U << i || !changes[i].value.length)
            continue;
        add_comma(out, opened);
        buffer_add_format(out, "\"%s\":", changes[i].name);
        buffer_add(out, changes[i].value.start, changes[i].value.length);
    }
    buffer_add_text(out, "}");
}

size_t edit_array(struct buffer *out, struct json array, bool (*drops)(struct json item, const void *context),
                  const void *context)
{
    const char *delimiter = array.start;
    size_t dropped = 0;

    buffer_add_text(out, "[");

    size_t opened = out->length;

    for (struct json item = {0}; lenient_next(array, &item);) {
        const char *start = delimiter + 1;

        delimiter = lenient_delimiter_after(array, item);
        if (drops(item, context)) {
            dropped++;
        } else {
            add_comma(out, opened);
            add_between(out, start, delimiter);
        }
    }
    buffer_add_text(out, "]");
    return dropped;
}
