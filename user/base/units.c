#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* A table of units runs from large to small, and ends with the unit of size 1. The first name of each is the
 * one that is printed. */
struct unit {
    uint64_t size;
    const char *names[6];
};

static const struct unit sizes[] = {
    {UINT64_C(1) << 40, {"TiB", "Ti", "T"}},
    {1000000000000, {"TB"}},
    {1 << 30, {"GiB", "Gi", "G"}},
    {1000000000, {"GB"}},
    {1 << 20, {"MiB", "Mi", "M"}},
    {1000000, {"MB"}},
    {1 << 10, {"KiB", "Ki", "K"}},
    {1000, {"kB"}},
    {1, {"B", "bytes"}},
};

static const struct unit durations[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hour", "hours"}},
    {60000, {"m", "min", "minute", "minutes"}},
    {1000, {"s", "sec", "second", "seconds"}},
    {1, {"ms"}},
};

/* Reads a decimal number with no sign. strtod() alone would also take "inf" and "0x10". */
static int read_number(const char **text, double *number)
{
    char *end;

    if (!isdigit((unsigned char)**text))
        return -EINVAL;
    *number = strtod(*text, &end);
    if (strspn(*text, DIGITS ".eE+-") < (size_t)(end - *text))
        return -EINVAL;
    *text = end + strspn(end, " ");
    return 0;
}

static int read_unit(const char **text, const struct unit *unit, uint64_t *size)
{
    size_t length = 0;

    while (isalpha((unsigned char)(*text)[length]))
        length++;
    do {
        for (const char *const *name = unit->names; *name; name++) {
            if (strlen(*name) != length || strncasecmp(*name, *text, length) != 0)
                continue;
            *text += length + strspn(*text + length, " ");
            *size = unit->size;
            return 0;
        }
    } while (unit++->size > 1);
    return -EINVAL;
}

static int store(double amount, uint64_t max, uint64_t *out)
{
    if (amount > (double)max)
        return -ERANGE;
    *out = (uint64_t)llround(amount);
    return 0;
}

int units_parse_count(const char *text, uint64_t *count)
{
    double number;

    if (read_number(&text, &number) < 0 || *text || number != floor(number))
        return -EINVAL;
    return store(number, UNITS_MAX_COUNT, count);
}

int units_parse_size(const char *text, uint64_t *bytes)
{
    uint64_t size = 1;
    double number;

    if (read_number(&text, &number) < 0 || (*text && read_unit(&text, sizes, &size) < 0) || *text)
        return -EINVAL;
    if (size == 1 && number != floor(number))
        return -EINVAL;
    return store(number * (double)size, UNITS_MAX_SIZE, bytes);
}

int units_parse_cores(const char *text, uint64_t *thousandths)
{
    double number;

    if (read_number(&text, &number) < 0 || *text || (number > 0 && number < 0.01))
        return -EINVAL;
    return store(number * 1000, UNITS_MAX_CORES, thousandths);
}

int units_parse_duration(const char *text, uint64_t *milliseconds)
{
    uint64_t previous = UINT64_MAX;
    double total = 0;

    do {
        uint64_t size = 1000;
        double number;

        if (read_number(&text, &number) < 0)
            return -EINVAL;
        /* Only a number that stands alone means seconds. "1h30" is ambiguous, and is refused. */
        if ((*text || previous != UINT64_MAX) && (read_unit(&text, durations, &size) < 0 || size >= previous))
            return -EINVAL;
        total += number * (double)size;
        previous = size;
    } while (*text);
    return store(total, UNITS_MAX_DURATION_MS, milliseconds);
}

static void format(uint64_t amount, const struct unit *unit, struct buffer *out)
{
    while (unit->size > 1 && (!amount || amount % unit->size))
        unit++;
    buffer_add_format(out, "%" PRIu64 "%s", amount / unit->size, unit->names[0]);
}

void units_format_count(uint64_t count, struct buffer *out)
{
    buffer_add_format(out, "%" PRIu64, count);
}

void units_format_size(uint64_t bytes, struct buffer *out)
{
    format(bytes, sizes, out);
}

void units_format_cores(uint64_t thousandths, struct buffer *out)
{
    buffer_add_format(out, "%.8g", (double)thousandths / 1000);
}

void units_format_duration(uint64_t milliseconds, struct buffer *out)
{
    format(milliseconds, durations, out);
}
