#include "base/error.h"

#include <errno.h>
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

enum log_level log_level = LOG_LEVEL_NOTICE;

int log_read_level(struct error *error)
{
    static const char *const names[] = {"error", "notice", "debug"};
    const char *name = getenv("FORKFENCE_LOG");

    if (!name || !*name)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (text_equal(name, names[i])) {
            log_level = (enum log_level)i;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "FORKFENCE_LOG is \"%s\": use error, notice or debug", name);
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
