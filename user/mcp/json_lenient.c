#include "mcp/json_lenient.h"

#include <errno.h>
#include <string.h>

#include "base/json/bytes.h"

/* Returns the offset past the closing quote, or `length`. */
static size_t skip_string(struct lenient_cursor *cursor, const char *bytes, size_t at, size_t length)
{
    if (cursor->escaped) {
        cursor->escaped = false;
        at++;
    }
    for (const char *from = bytes + at; at < length;
         from = json_skip_escaped_quotes(bytes + at, bytes + length)) {
        const char *quote = memchr(from, '"', (size_t)(bytes + length - from));
        size_t end = quote ? (size_t)(quote - bytes) : length;
        size_t backslashes = 0;

        while (end - backslashes > at && bytes[end - backslashes - 1] == '\\')
            backslashes++;
        if (!quote) {
            cursor->escaped = backslashes % 2;
            break;
        }
        at = end + 1;
        if (backslashes % 2 == 0) {
            cursor->in_string = false;
            return at;
        }
    }
    return length;
}

size_t lenient_to_delimiter(struct lenient_cursor *cursor, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        if (cursor->in_string) {
            at = skip_string(cursor, bytes, at, length);
            continue;
        }
        switch (bytes[at]) {
        case '"':
            cursor->in_string = true;
            break;
        case '[':
        case '{':
            cursor->depth++;
            break;
        case ']':
        case '}':
            if (!cursor->depth)
                return at;
            cursor->depth--;
            break;
        case ',':
        case ':':
            if (!cursor->depth)
                return at;
            break;
        default:
            break;
        }
        at++;
    }
    return length;
}

struct json lenient_trim(const char *bytes, size_t length)
{
    while (length && json_is_space(bytes[length - 1]))
        length--;
    while (length && json_is_space(bytes[0])) {
        bytes++;
        length--;
    }
    return (struct json){bytes, length};
}

const char *lenient_delimiter_after(struct json container, struct json part)
{
    const char *at = part.start ? part.start + part.length : container.start;

    while (json_is_space(*at))
        at++;
    return at;
}

bool lenient_next(struct json container, struct json *part)
{
    if (!lenient_opens(container, '[') && !lenient_opens(container, '{'))
        return false;

    const char *delimiter = lenient_delimiter_after(container, *part);
    size_t rest = container.length - (size_t)(delimiter + 1 - container.start);

    if (*delimiter == ']' || *delimiter == '}')
        return false;

    size_t length = lenient_to_delimiter(&(struct lenient_cursor){0}, delimiter + 1, rest);
    struct json next = lenient_trim(delimiter + 1, length);

    if (length == rest || !next.length)
        return false;
    *part = next;
    return true;
}

bool lenient_string_is(struct json value, const char *text)
{
    size_t length = strlen(text);
    struct json_fault fault;

    if (!lenient_opens(value, '"') || value.length < length + 2)
        return false;
    if (value.length == length + 2)
        return memcmp(value.start + 1, text, length) == 0;
    return memchr(value.start, '\\', value.length) &&
           json_scan(value.start, value.length, 0, &value, &fault) == 0 && json_string_is(value, text);
}

bool lenient_members(struct json object, const char *const *names, struct json *values, size_t count)
{
    struct json part = {0};

    memset(values, 0, count * sizeof(*values));
    if (!lenient_opens(object, '{') || object.start[object.length - 1] != '}')
        return false;
    while (lenient_next(object, &part)) {
        struct json key = part;

        if (!lenient_next(object, &part))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (lenient_string_is(key, names[i]))
                values[i] = part;
        }
    }
    if (!part.start)
        return !lenient_trim(object.start + 1, object.length - 2).length;
    return lenient_delimiter_after(object, part) == object.start + object.length - 1;
}

struct json lenient_member(struct json object, const char *name)
{
    struct json value;

    return lenient_members(object, &name, &value, 1) ? value : (struct json){0};
}

int lenient_text(struct json value, struct buffer *out)
{
    struct json_fault fault;

    if (!lenient_opens(value, '"') ||
        json_scan(value.start, value.length, JSON_ALLOW_BAD_UTF8, &value, &fault) < 0)
        return -EINVAL;
    return json_string(value, out);
}
