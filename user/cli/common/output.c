#include "cli/common/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/text.h"

enum {
    USUAL_WIDTH = 80,
    LONGEST_LINE = 4096,
    FIRST_WIDE = 0x1100, /* no character below it takes two columns */
};

struct output output_open(void)
{
    struct winsize size = {0};
    bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;

    return (struct output){
        .width = size.ws_col > USUAL_WIDTH ? size.ws_col : USUAL_WIDTH,
        .has_style =
            is_terminal && !*(getenv("NO_COLOR") ?: "") && !text_equal(getenv("TERM") ?: "dumb", "dumb"),
    };
}

size_t output_fit(const char *text, int width, int (*columns_of)(uint32_t code_point), int *used)
{
    size_t at = 0;

    for (*used = 0; text[at];) {
        uint32_t code_point = 0;
        size_t size = text_decode(text + at, strnlen(text + at, 4), &code_point) ?: 1;
        int columns = columns_of(code_point);

        if (*used + columns > width)
            break;
        *used += columns;
        at += size;
    }
    return at;
}

/* The reader of a pipe has an unknown locale, so this gives the most that any terminal would use. */
static int most_columns_of(uint32_t code_point)
{
    return code_point < FIRST_WIDE ? 1 : 2;
}

static size_t fitting_length(const struct buffer *text, size_t width)
{
    int used;

    return output_fit(buffer_text(text), (int)width, most_columns_of, &used);
}

void output_print(const struct output *screen, bool bold, const char *format, ...)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    bool styled = bold && screen->has_style;
    char raw[LONGEST_LINE];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_add_printable(&line, raw, strlen(raw));
    if (fitting_length(&line, screen->width) < line.length) {
        buffer_resize(&line, fitting_length(&line, screen->width - strlen(ELLIPSIS)));
        buffer_add_text(&line, ELLIPSIS);
    }
    (void)printf("%s%s%s\n", styled ? "\033[1m" : "", buffer_text(&line), styled ? "\033[0m" : "");
}

int output_close(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return log_error(EXIT_FAILURE, "cannot write to stdout: %m");
    return status;
}
