#include "base/base64.h"

#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += 3) {
        size_t count = length - at < 3 ? length - at : 3;
        unsigned char group[3] = {0};

        memcpy(group, bytes + at, count);

        unsigned bits = group[0] << 16 | group[1] << 8 | group[2];

        for (size_t i = 0; i < 4; i++)
            buffer_add(out, i <= count ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
    }
}

bool base64_decode(struct buffer *out, const char *text, size_t length)
{
    unsigned bits = 0;
    unsigned count = 0;

    if (length % 4)
        return false;
    for (int i = 0; i < 2 && length && text[length - 1] == '='; i++)
        length--;
    for (size_t i = 0; i < length; i++) {
        const char *digit = strchr(digits, text[i]);

        if (!digit)
            return false;
        bits = (bits << 6 | (unsigned)(digit - digits)) & 0xffff;
        count += 6;
        if (count >= 8) {
            count -= 8;
            buffer_add(out, &(unsigned char){(unsigned char)(bits >> count)}, 1);
        }
    }
    return true;
}
