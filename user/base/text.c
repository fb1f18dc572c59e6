#include "base/text.h"

struct text_place text_locate(const char *text, const char *at)
{
    struct text_place place = {1, 1};

    for (const char *byte = text; byte < at; byte++) {
        if (*byte == '\r' || *byte == '\n') {
            place.line += *byte == '\r' || byte == text || byte[-1] != '\r';
            place.column = 1;
        } else {
            place.column += !text_continues(*byte);
        }
    }
    return place;
}

size_t text_decode(const char *bytes, size_t length, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)bytes;

    if (!length)
        return 0;
    if (at[0] < 0x80) {
        *code_point = at[0];
        return 1;
    }

    size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    uint32_t value = at[0] & (0x7fU >> size);

    if (at[0] < 0xc0 || at[0] > 0xf4 || size > length)
        return 0;
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (at[i] & 0x3fU);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return size;
}

size_t text_encode(uint32_t code_point, char *out)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = 1 + (size_t)(code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(lead[size] | code_point);
    return size;
}

size_t text_fit(const char *bytes, size_t length, size_t most)
{
    size_t fitted = 0;

    while (fitted < length) {
        uint32_t code_point;
        size_t size = text_decode(bytes + fitted, length - fitted, &code_point) ?: 1;

        if (fitted + size > most)
            break;
        fitted += size;
    }
    return fitted;
}

char *text_copy_fitting(const char *text, size_t most)
{
    return text ? memory_copy_n(text, text_fit(text, strnlen(text, most + sizeof(uint32_t)), most)) : NULL;
}

void text_add_valid(struct buffer *out, const char *bytes, size_t length)
{
    size_t start = 0;

    for (size_t at = 0; at < length;) {
        uint32_t code_point;
        size_t size = text_decode(bytes + at, length - at, &code_point);

        if (size) {
            at += size;
            continue;
        }
        buffer_add(out, bytes + start, at - start);
        buffer_add_text(out, "\xef\xbf\xbd");
        start = ++at;
    }
    buffer_add(out, bytes + start, length - start);
}

static bool steers_terminal(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void text_add_printable(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        uint32_t code_point = 0;
        size_t size = text_decode(bytes + at, length - at, &code_point);

        if (size && !steers_terminal(code_point))
            buffer_add(out, bytes + at, size);
        else if (size > 1)
            buffer_add_format(out, "\\u%04x", code_point);
        else
            buffer_add_format(out, "\\x%02x", (unsigned char)bytes[at]);
        at += size ? size : 1;
    }
}

/* In valid JSON, a byte below the space is white space, and whatever else is escaped here is in a string. */
void text_add_printable_json(struct buffer *out, const char *bytes, size_t length)
{
    size_t start = 0;

    for (size_t at = 0; at < length;) {
        uint32_t code_point = 0xfffd;
        size_t size = text_decode(bytes + at, length - at, &code_point);

        if (size && !steers_terminal(code_point)) {
            at += size;
            continue;
        }
        buffer_add(out, bytes + start, at - start);
        if (code_point < ' ')
            buffer_add_text(out, " ");
        else
            buffer_add_format(out, "\\u%04x", code_point);
        at += size ? size : 1;
        start = at;
    }
    buffer_add(out, bytes + start, length - start);
}

size_t text_join_words(char *words, size_t length)
{
    while (length && !words[length - 1])
        length--;
    for (size_t i = 0; i < length; i++) {
        if (!words[i])
            words[i] = ' ';
    }
    return length;
}
