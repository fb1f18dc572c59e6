/* Walks and decodes text that json_scan() has passed. */
#include "base/json/json.h"

#include <errno.h>
#include <float.h>
#include <math.h>

#include "base/json/bytes.h"
#include "base/text.h"

enum {
    REPLACEMENT = 0xfffd,
    LONG_S = 0x17f,
    KELVIN_SIGN = 0x212a,
};

enum json_type json_type(struct json value)
{
    if (!value.length)
        return JSON_ABSENT;
    switch (*value.start) {
    case '{':
        return JSON_OBJECT;
    case '[':
        return JSON_ARRAY;
    case '"':
        return JSON_STRING;
    case 't':
        return JSON_TRUE;
    case 'f':
        return JSON_FALSE;
    case 'n':
        return JSON_NULL;
    default:
        return JSON_NUMBER;
    }
}

static const char *skip_container(const char *at, const char *end)
{
    size_t depth = 0;

    while ((at = json_skip_flat(at, end)) < end) {
        if (*at == '"')
            at = json_skip_string(at, end);
        else if ((*at++ | 0x20) == '{')
            depth++;
        else if (--depth == 0)
            break;
    }
    return at;
}

/* The key or value after `previous` in a container, or its first if `previous` is absent. */
static bool json_next(struct json container, struct json previous, struct json *next)
{
    const char *end = container.start + container.length - 1;
    const char *at = previous.length ? previous.start + previous.length : container.start + 1;

    while (at < end && (*at == ',' || *at == ':' || json_is_space(*at)))
        at++;
    if (at >= end)
        return false;

    const char *start = at;

    if (*at == '"')
        at = json_skip_string(at, end);
    else if (*at == '{' || *at == '[')
        at = skip_container(at, end);
    else
        while (at < end && *at != ',' && !json_is_space(*at))
            at++;
    *next = (struct json){start, (size_t)(at - start)};
    return true;
}

bool json_next_member(struct json object, struct json *key, struct json *value)
{
    return json_type(object) == JSON_OBJECT && json_next(object, *value, key) &&
           json_next(object, *key, value);
}

bool json_next_item(struct json array, struct json *item)
{
    return json_type(array) == JSON_ARRAY && json_next(array, *item, item);
}

static uint32_t read_unit(const char *digits)
{
    uint32_t unit = 0;

    for (int i = 0; i < 4; i++)
        unit = unit << 4 | (uint32_t)json_hex_digit(digits[i]);
    return unit;
}

static bool is_surrogate(uint32_t code_point)
{
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

/* Steps over one escape, or a pair of them. A lone surrogate is returned as it is. */
static uint32_t read_escape(const char **cursor)
{
    static const char controls['u'] = {['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
    const char *at = *cursor;
    unsigned char kind = (unsigned char)at[1];

    if (kind != 'u') {
        *cursor += 2;
        return controls[kind] ? (uint32_t)controls[kind] : kind;
    }

    uint32_t high = read_unit(at + 2);

    *cursor += 6;
    if (high >> 10 != 0xd800 >> 10 || at[6] != '\\' || at[7] != 'u')
        return high;

    uint32_t low = read_unit(at + 8);

    if (low >> 10 != 0xdc00 >> 10)
        return high;
    *cursor += 6;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

/* Steps over one character that is not escaped. An ill-formed byte gets a value beyond Unicode. */
static uint32_t read_character(const char **cursor, const char *end)
{
    uint32_t code_point = 0x110000 + (unsigned char)**cursor;
    size_t size = text_decode(*cursor, (size_t)(end - *cursor), &code_point);

    *cursor += size ? size : 1;
    return code_point;
}

/* Only two characters beyond ASCII fold into it. */
static uint32_t fold(uint32_t c)
{
    if (c == LONG_S)
        return 's';
    if (c == KELVIN_SIGN)
        return 'k';
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

enum likeness {
    DIFFERENT,
    ALIKE,
    SAME,
};

static enum likeness json_compare(struct json string, const char *text, size_t length)
{
    const char *at = string.start + 1;
    const char *end = string.start + string.length - 1;
    const char *text_end = text + length;
    enum likeness likeness = SAME;

    while (at < end) {
        uint32_t got = *at == '\\' ? read_escape(&at) : read_character(&at, end);

        if (text == text_end)
            return got ? DIFFERENT : ALIKE;

        uint32_t wanted = read_character(&text, text_end);

        if (got == wanted)
            continue;
        if (fold(got) != fold(wanted))
            return DIFFERENT;
        likeness = ALIKE;
    }
    return text == text_end ? likeness : DIFFERENT;
}

int json_member(struct json object, const char *name, struct json *value)
{
    struct json key = {0};
    struct json member = {0};
    size_t length = strlen(name);
    int result = 0;

    *value = (struct json){0};
    while (json_next_member(object, &key, &member)) {
        enum likeness likeness = json_compare(key, name, length);

        if (likeness == SAME)
            *value = member;
        else if (likeness == ALIKE)
            result = -ENOTUNIQ;
    }
    return result;
}

bool json_string_is(struct json value, const char *text)
{
    return json_type(value) == JSON_STRING && json_compare(value, text, strlen(text)) == SAME;
}

int json_string(struct json value, struct buffer *out)
{
    if (json_type(value) != JSON_STRING)
        return -EINVAL;

    const char *at = value.start + 1;
    const char *end = value.start + value.length - 1;
    char *to = buffer_reserve(out, value.length); /* no escape is shorter than what it stands for */
    int result = 0;

    for (;;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));

        to = mempcpy(to, at, (size_t)((escape ? escape : end) - at));
        if (!escape)
            break;
        at = escape;

        uint32_t code_point = read_escape(&at);

        if (is_surrogate(code_point)) {
            code_point = REPLACEMENT;
            result = -EILSEQ;
        }
        to += text_encode(code_point, to);
    }
    buffer_resize(out, (size_t)(to - out->data));
    return result;
}

/* Nearly every number is one, and needs neither a copy nor strtod(). */
static bool read_small_integer(struct json value, double *out)
{
    int64_t number = 0;

    for (size_t i = 0; i < value.length; i++) {
        if (i == DBL_DIG || value.start[i] < '0' || value.start[i] > '9')
            return false;
        number = number * 10 + (value.start[i] - '0');
    }
    *out = (double)number;
    return true;
}

int json_number(struct json value, double *out)
{
    if (json_type(value) != JSON_NUMBER)
        return -EINVAL;
    if (read_small_integer(value, out))
        return 0;

    CLEANUP(freep) char *text = memory_copy_n(value.start, value.length);
    double number = strtod(text, NULL);

    if (!isfinite(number))
        return -ERANGE;
    *out = number;
    return 0;
}

static void add_escape(struct buffer *out, unsigned char c)
{
    static const char letters['\\' + 1] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};

    if (letters[c])
        buffer_add(out, (char[]){'\\', letters[c]}, 2);
    else
        buffer_add_format(out, "\\u%04x", c);
}

void json_add_string(struct buffer *out, const char *bytes, size_t length)
{
    buffer_add_text(out, "\"");
    for (size_t at = 0; at < length;) {
        size_t size = (size_t)(json_skip_plain(bytes + at, bytes + length) - (bytes + at));

        buffer_add(out, bytes + at, size);
        at += size;
        for (size = 0; at + size < length && bytes[at + size] & 0x80;)
            size++;
        if (size)
            text_add_valid(out, bytes + at, size);
        else if (at < length)
            add_escape(out, (unsigned char)bytes[at++]);
        at += size;
    }
    buffer_add_text(out, "\"");
}
