#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

int error_set(struct error *error, int code, const char *format, ...)
{
    struct error next; /* an argument may be error->text itself */
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(next.text, sizeof(next.text), format, arguments);
    va_end(arguments);
    *error = next;
    return code;
}

int log_error(int code, const char *format, ...)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    buffer_add_text(&line, "forkfence: ");
    text_add_printable(&line, text, strlen(text));
    buffer_add_text(&line, "\n");
    (void)fwrite(line.data, 1, line.length, stderr);
    return code;
}
