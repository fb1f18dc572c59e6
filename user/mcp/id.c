#include "mcp/id.h"

#include <errno.h>
#include <stdint.h>

static const int64_t MAX_EXPONENT = 1000000000;

static int64_t read_exponent(const char *at, const char *end)
{
    bool negative = false;
    int64_t exponent = 0;

    for (; at < end && exponent < MAX_EXPONENT; at++) {
        if (*at == '-')
            negative = true;
        else if (*at >= '0' && *at <= '9')
            exponent = exponent * 10 + (*at - '0');
    }
    return negative ? -exponent : exponent;
}

/* A sign, the significant digits, and the power of ten that they are multiplied by. */
static void add_number(struct json id, struct buffer *key)
{
    const char *end = id.start + id.length;
    const char *at = id.start;
    char digits[ID_MAX_LENGTH];
    size_t count = 0;
    int64_t exponent = 0;
    bool fraction = false;

    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.') {
            fraction = true;
        } else if (*at != '-') {
            exponent -= fraction;
            if (count || *at != '0')
                digits[count++] = *at;
        }
    }
    exponent += read_exponent(at, end);
    for (; count && digits[count - 1] == '0'; count--)
        exponent++;
    buffer_add_text(key, count && id.start[0] == '-' ? "-" : "+");
    buffer_add(key, digits, count);
    if (count)
        buffer_add(key, &exponent, sizeof(exponent));
}

bool id_is_valid(struct json id)
{
    struct json_fault fault;

    if (!id.length || id.length > ID_MAX_LENGTH || json_scan(id.start, id.length, 0, &id, &fault) < 0)
        return false;
    return json_type(id) == JSON_STRING || json_type(id) == JSON_NUMBER;
}

int id_key(struct json id, struct buffer *key)
{
    if (!id_is_valid(id))
        return -EINVAL;
    if (json_type(id) == JSON_NUMBER) {
        add_number(id, key);
        return 0;
    }
    buffer_add_text(key, "\"");
    /* A lone surrogate reads as U+FFFD, which is also how some servers give it back. */
    (void)json_string(id, key);
    return 0;
}
