/* The scanner. Each function takes where its token starts, and returns where it ends or NULL at a fault. */
#include <errno.h>

#include "base/json/bytes.h"
#include "base/json/json.h"
#include "base/json/keys.h"
#include "base/text.h"

struct scan {
    const char *text;
    const char *end;
    unsigned flags;
    struct json_keys keys;
    struct json_fault fault;
};

static const char *scan_value(struct scan *scan, const char *at, int depth);

static inline char scan_peek(const struct scan *scan, const char *at)
{
    return (char)(at < scan->end ? *at : '\0');
}

static const char *scan_fail(struct scan *scan, const char *at, const char *cause)
{
    if (at == scan->end)
        cause = "the text ends too soon";
    else if (*at == '\r' && scan->flags & JSON_REFUSE_CR)
        cause = "a carriage return is not escaped";
    scan->fault = (struct json_fault){(size_t)(at - scan->text), cause};
    return NULL;
}

/* Stops at a refused CR, which no token then accepts. */
static inline const char *scan_space(const struct scan *scan, const char *at)
{
    while (at < scan->end && *at <= ' ' && json_is_space(*at) &&
           !(*at == '\r' && scan->flags & JSON_REFUSE_CR))
        at++;
    return at;
}

static inline const char *scan_escape(struct scan *scan, const char *at)
{
    switch (scan_peek(scan, at + 1)) {
    case '"':
    case '\\':
    case '/':
    case 'b':
    case 'f':
    case 'n':
    case 'r':
    case 't':
        return at + 2;
    case 'u':
        for (int i = 2; i < 6; i++)
            if (json_hex_digit(scan_peek(scan, at + i)) < 0)
                return scan_fail(scan, at + i, "\\u needs four hexadecimal digits");
        return at + 6;
    default:
        return scan_fail(scan, at + 1, "a backslash starts an unknown escape");
    }
}

static const char *scan_beyond_ascii(struct scan *scan, const char *at)
{
    while (scan_peek(scan, at) & 0x80) {
        uint32_t code_point;
        size_t size =
            scan->flags & JSON_ALLOW_BAD_UTF8 ? 1 : text_decode(at, (size_t)(scan->end - at), &code_point);

        if (!size)
            return scan_fail(scan, at, "a string is not valid UTF-8");
        at += size;
    }
    return at;
}

static const char *scan_string(struct scan *scan, const char *at)
{
    for (at++; at;) {
        at = json_skip_plain(at, scan->end);

        char c = scan_peek(scan, at);

        if (c == '"')
            return at + 1;
        if (c == '\\')
            at = scan_escape(scan, at);
        else if (c & 0x80)
            at = scan_beyond_ascii(scan, at);
        else
            return scan_fail(scan, at, "a string holds a line break or another control character");
    }
    return NULL;
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline const char *scan_digits(struct scan *scan, const char *at)
{
    if (!is_digit(scan_peek(scan, at)))
        return scan_fail(scan, at, "a number lacks a digit");
    while (is_digit(scan_peek(scan, at)))
        at++;
    return at;
}

static const char *scan_number(struct scan *scan, const char *at)
{
    at += *at == '-';
    if (scan_peek(scan, at) == '0' && is_digit(scan_peek(scan, at + 1)))
        return scan_fail(scan, at, "a number has a leading zero");
    at = scan_digits(scan, at);
    if (at && scan_peek(scan, at) == '.')
        at = scan_digits(scan, at + 1);
    if (at && (scan_peek(scan, at) | 0x20) == 'e') {
        char sign = scan_peek(scan, at + 1);

        at = scan_digits(scan, at + 1 + (sign == '+' || sign == '-'));
    }
    return at;
}

static inline const char *scan_word(struct scan *scan, const char *at, const char *word)
{
    size_t length = strlen(word);

    if ((size_t)(scan->end - at) < length || memcmp(at, word, length) != 0)
        return scan_fail(scan, at, "a value is expected");
    return at + length;
}

/* A key and its colon. */
static const char *scan_key(struct scan *scan, const char *at)
{
    if (scan_peek(scan, at) != '"')
        return scan_fail(scan, at, "a key in double quotes is expected");
    if (scan->flags & JSON_REFUSE_REPEATS)
        json_keys_add(&scan->keys, at);
    at = scan_string(scan, at);
    if (!at)
        return NULL;
    at = scan_space(scan, at);
    if (scan_peek(scan, at) != ':')
        return scan_fail(scan, at, "a colon is expected after a key");
    return scan_space(scan, at + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by JSON_MAX_DEPTH */
static const char *scan_container(struct scan *scan, const char *at, int depth)
{
    bool object = *at == '{';
    char closer = object ? '}' : ']';
    size_t first_key = scan->keys.count;

    if (depth > JSON_MAX_DEPTH)
        return scan_fail(scan, at, "values are nested too deeply");
    at = scan_space(scan, at + 1);
    while (scan_peek(scan, at) != closer) {
        if (object)
            at = scan_key(scan, at);
        if (at)
            at = scan_value(scan, at, depth);
        if (!at)
            return NULL;
        at = scan_space(scan, at);
        if (scan_peek(scan, at) == closer)
            break;
        if (scan_peek(scan, at) != ',')
            return scan_fail(scan, at, object ? "a comma or } is expected" : "a comma or ] is expected");

        const char *comma = at;

        at = scan_space(scan, at + 1);
        if (scan_peek(scan, at) == closer)
            return scan_fail(scan, comma, "a comma has nothing after it");
    }

    const char *repeat = object ? json_keys_close(&scan->keys, first_key) : NULL;

    return repeat ? scan_fail(scan, repeat, "a key is repeated") : at + 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by JSON_MAX_DEPTH */
static const char *scan_value(struct scan *scan, const char *at, int depth)
{
    switch (scan_peek(scan, at)) {
    case '"':
        return scan_string(scan, at);
    case '{':
    case '[':
        return scan_container(scan, at, depth + 1);
    case '-':
    case '0' ... '9':
        return scan_number(scan, at);
    case 't':
        return scan_word(scan, at, "true");
    case 'f':
        return scan_word(scan, at, "false");
    case 'n':
        return scan_word(scan, at, "null");
    default:
        return scan_fail(scan, at, "a value is expected");
    }
}

int json_scan(const char *text, size_t length, unsigned flags, struct json *value, struct json_fault *fault)
{
    if (!length)
        text = "";

    struct scan scan = {text, text + length, flags, .keys = {.text = text, .end = text + length}};
    const char *start = scan_space(&scan, text);
    const char *stop = length > JSON_KEYS_MAX_TEXT ? scan_fail(&scan, text, "the text is too long")
                                                   : scan_value(&scan, start, 0);

    json_keys_release(&scan.keys);
    if (stop && scan_space(&scan, stop) != scan.end)
        stop = scan_fail(&scan, scan_space(&scan, stop), "more text follows the value");
    if (!stop) {
        if (fault)
            *fault = scan.fault;
        return -EINVAL;
    }
    *value = (struct json){start, (size_t)(stop - start)};
    return 0;
}
