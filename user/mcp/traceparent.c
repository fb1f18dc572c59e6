#include "mcp/traceparent.h"

#include <string.h>

#include "base/memory.h"

static bool has_digits(const char *text, size_t count)
{
    return strspn(text, "0123456789abcdef") == count;
}

static bool has_id(const char *text, size_t digits)
{
    return has_digits(text, digits) && strspn(text, "0") < digits && text[digits] == '-';
}

bool traceparent_read(struct traceparent *parent, const char *text)
{
    if (!text || !has_digits(text, 2) || text[2] != '-' || strncmp(text, "ff", 2) == 0 ||
        !has_id(text + TRACE_ID_OFFSET, TRACE_ID_DIGITS) || !has_id(text + SPAN_ID_OFFSET, SPAN_ID_DIGITS) ||
        !has_digits(text + TRACE_FLAGS_OFFSET, 2))
        return false;
    /* A version after 00 may add fields, and is read as far as version 00 goes. */
    if (text[TRACEPARENT_LENGTH] && (text[TRACEPARENT_LENGTH] != '-' || strncmp(text, "00", 2) == 0))
        return false;
    *parent = (struct traceparent){"00"};
    memcpy(parent->text + 2, text + 2, TRACEPARENT_LENGTH - 2);
    return true;
}

bool traceparent_read_json(struct traceparent *parent, struct json value)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    return json_type(value) == JSON_STRING && json_string(value, &text) >= 0 &&
           strlen(buffer_text(&text)) == text.length && traceparent_read(parent, buffer_text(&text));
}
