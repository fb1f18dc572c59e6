#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

_Noreturn void memory_exhausted(void)
{
    (void)fputs("forkfence: out of memory\n", stderr);
    _exit(EXIT_FAILURE);
}

static void *checked(void *pointer)
{
    if (!pointer)
        memory_exhausted();
    return pointer;
}

void *memory_new(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

char *memory_copy(const char *text)
{
    return checked(strdup(text));
}

char *memory_copy_n(const char *bytes, size_t length)
{
    char *copy = checked(malloc(length + 1));

    if (length)
        memcpy(copy, bytes, length);
    copy[length] = '\0';
    return copy;
}

char *memory_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
