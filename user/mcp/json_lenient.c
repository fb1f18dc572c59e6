#include "mcp/json_lenient.h"

#include <errno.h>
#include <string.h>

#include "base/json/bytes.h"

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* Returns the offset past the closing quote, or `length`. */
static size_t skim_string(struct skim *skim, const char *bytes, size_t at, size_t length)
{
    if (skim->escaped) {
        skim->escaped = false;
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
            skim->escaped = backslashes % 2;
            break;
        }
        at = end + 1;
        if (backslashes % 2 == 0) {
            skim->in_string = false;
            return at;
        }
    }
    return length;
}

size_t skim_to_delimiter(struct skim *skim, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        if (skim->in_string) {
            at = skim_string(skim, bytes, at, length);
            continue;
        }
        switch (bytes[at]) {
        case '"':
            skim->in_string = true;
            break;
        case '[':
        case '{':
            skim->depth++;
            break;
        case ']':
        case '}':
            if (!skim->depth)
                return at;
            skim->depth--;
            break;
        case ',':
        case ':':
            if (!skim->depth)
                return at;
            break;
        default:
            break;
        }
        at++;
    }
    return length;
}

struct json skim_trim(const char *bytes, size_t length)
{
    while (length && is_space(bytes[length - 1]))
        length--;
    while (length && is_space(bytes[0])) {
        bytes++;
        length--;
    }
    return (struct json){bytes, length};
}

const char *skim_delimiter_after(struct json container, struct json part)
{
    const char *at = part.start ? part.start + part.length : container.start;

    while (is_space(*at))
        at++;
    return at;
}

bool skim_next(struct json container, struct json *part)
{
    if (!skim_opens(container, '[') && !skim_opens(container, '{'))
        return false;

    const char *delimiter = skim_delimiter_after(container, *part);
    size_t rest = container.length - (size_t)(delimiter + 1 - container.start);

    if (*delimiter == ']' || *delimiter == '}')
        return false;

    size_t length = skim_to_delimiter(&(struct skim){0}, delimiter + 1, rest);
    struct json next = skim_trim(delimiter + 1, length);

    if (length == rest || !next.length)
        return false;
    *part = next;
    return true;
}

bool skim_string_is(struct json value, const char *text)
{
    size_t length = strlen(text);
    struct json_fault fault;

    if (!skim_opens(value, '"') || value.length < length + 2)
        return false;
    if (value.length == length + 2)
        return memcmp(value.start + 1, text, length) == 0;
    return memchr(value.start, '\\', value.length) &&
           json_scan(value.start, value.length, 0, &value, &fault) == 0 && json_string_is(value, text);
}

bool skim_members(struct json object, const char *const *names, struct json *values, size_t count)
{
    struct json part = {0};

    memset(values, 0, count * sizeof(*values));
    if (!skim_opens(object, '{') || object.start[object.length - 1] != '}')
        return false;
    while (skim_next(object, &part)) {
        struct json key = part;

        if (!skim_next(object, &part))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (skim_string_is(key, names[i]))
                values[i] = part;
        }
    }
    if (!part.start)
        return !skim_trim(object.start + 1, object.length - 2).length;
    return skim_delimiter_after(object, part) == object.start + object.length - 1;
}

struct json skim_member(struct json object, const char *name)
{
    struct json value;

    return skim_members(object, &name, &value, 1) ? value : (struct json){0};
}

int skim_text(struct json value, struct buffer *out)
{
    struct json_fault fault;

    if (!skim_opens(value, '"') ||
        json_scan(value.start, value.length, JSON_ALLOW_BAD_UTF8, &value, &fault) < 0)
        return -EINVAL;
    return json_string(value, out);
}
