/* Lines for a person to read on stdout, be it a terminal or a pipe. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct screen {
    size_t width;
    bool has_style;
};

struct screen screen_open(void);
/* Prints one line, made harmless and cut to the screen's width. */
void screen_print(const struct screen *screen, bool bold, const char *format, ...) PRINTF(3, 4);
/* Returns `status`, or a failure if stdout did not take everything. */
int screen_close(int status);
