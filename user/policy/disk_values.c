#include "policy/disk_values.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/model.h"

enum {
    MINUTE_SECONDS = 60,
    HOUR_SECONDS = 3600,
    LONGEST_WINDOW_SECONDS = 7 * 24 * HOUR_SECONDS,
    PER_MILLE = 1000, /* a percentage is kept in tenths */
};

static uint64_t upper_part(uint64_t value)
{
    return value >> DISK_SIZE_BITS;
}

/* So that a week fits into the upper bits, a window counts seconds for its first hour, and then minutes. */
uint32_t disk_writes_window_seconds(uint64_t value)
{
    uint32_t steps = (uint32_t)upper_part(value);

    return steps <= HOUR_SECONDS ? steps : HOUR_SECONDS + (steps - HOUR_SECONDS) * MINUTE_SECONDS;
}

static int parse_window(const char *text, uint64_t *steps)
{
    int64_t window_ms;

    if (limit_parse_window(text + strspn(text, " "), &window_ms) < 0)
        return -EINVAL;

    uint64_t seconds = (uint64_t)window_ms / 1000;

    if (window_ms % 1000 || seconds > LONGEST_WINDOW_SECONDS ||
        (seconds > HOUR_SECONDS && seconds % MINUTE_SECONDS))
        return -EINVAL;
    *steps = seconds <= HOUR_SECONDS ? seconds : HOUR_SECONDS + (seconds - HOUR_SECONDS) / MINUTE_SECONDS;
    return 0;
}

int disk_writes_parse(const char *text, uint64_t *value)
{
    size_t length = strcspn(text, "/");
    CLEANUP(freep) char *size = memory_copy_n(text, length);
    uint64_t bytes = 0, steps = 0;
    int r = units_parse_size(size, &bytes);

    if (r == 0 && text[length])
        r = parse_window(text + length + 1, &steps);
    if (r == 0)
        *value = bytes ? steps << DISK_SIZE_BITS | bytes : 0;
    return r;
}

void disk_writes_format(uint64_t value, struct buffer *out)
{
    int64_t window_ms = disk_writes_window_seconds(value) * INT64_C(1000);

    units_format_size(disk_value_bytes(value), out);
    if (!window_ms)
        return;
    buffer_add_format(out, "/%s", limit_window_name(window_ms) ?: "");
    if (!limit_window_name(window_ms))
        units_format_duration((uint64_t)window_ms, out);
}

int disk_free_parse(const char *text, uint64_t *value)
{
    size_t length = strspn(text, "0123456789.");
    char *end;

    if (!text_equal(text + length + strspn(text + length, " "), "%"))
        return units_parse_size(text, value);

    double tenths = strtod(text, &end) * 10;

    if (!length || end != text + length || round(tenths) >= PER_MILLE || fabs(tenths - round(tenths)) > 1e-9)
        return -EINVAL;
    *value = (uint64_t)llround(tenths) << DISK_SIZE_BITS;
    return 0;
}

void disk_free_format(uint64_t value, struct buffer *out)
{
    if (disk_value_bytes(value))
        units_format_size(disk_value_bytes(value), out);
    if (upper_part(value))
        buffer_add_format(out, "%s%g%%", disk_value_bytes(value) ? " and " : "",
                          (double)upper_part(value) / 10);
}

bool disk_free_is_valid(uint64_t value)
{
    return disk_value_bytes(value) <= UNITS_MAX_SIZE && upper_part(value) < PER_MILLE;
}

uint64_t disk_free_stricter(uint64_t one, uint64_t other)
{
    return MAX(upper_part(one), upper_part(other)) << DISK_SIZE_BITS |
           MAX(disk_value_bytes(one), disk_value_bytes(other));
}

uint64_t disk_free_floor(uint64_t value, uint64_t capacity)
{
    return MAX(disk_value_bytes(value), capacity / PER_MILLE * upper_part(value));
}
