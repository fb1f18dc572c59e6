/* What the libFuzzer targets share. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "util/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: not so: %s\n", file, line, condition);
    abort();
}

/* Takes the bytes up to `separator` off `rest`, in an allocation of their own so that ASan sees an overrun.
 */
static inline char *fuzz_cut(struct json *rest, char separator, size_t *length)
{
    const char *end = memchr(rest->start, separator, rest->length);

    *length = end ? (size_t)(end - rest->start) : rest->length;

    char *piece = memcpy(memory_new(*length ?: 1, 1), rest->start, *length);

    rest->start += *length + !!end;
    rest->length -= *length + !!end;
    return piece;
}

static inline bool fuzz_same(const struct buffer *one, const struct buffer *other)
{
    return one->length == other->length && memcmp(buffer_text(one), buffer_text(other), one->length) == 0;
}
