/* What the libFuzzer targets share. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/json/json.h"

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

/* The path of a file that holds the bytes until the next call. */
static inline const char *fuzz_file(const void *bytes, size_t length)
{
    static char path[32];
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, bytes, length, 0) == (ssize_t)length);
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

static inline bool fuzz_same(const struct buffer *one, const struct buffer *other)
{
    return one->length == other->length && memcmp(buffer_text(one), buffer_text(other), one->length) == 0;
}
