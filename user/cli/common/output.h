/* Lines for a person to read on stdout, be it a terminal or a pipe. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct output {
    size_t width;
    bool has_style;
};

struct output output_open(void);
/* Prints one line, made harmless and cut to the screen's width. */
void output_print(const struct output *screen, bool bold, const char *format, ...) PRINTF(3, 4);
/* Returns `status`, or a failure if stdout did not take everything. */
int output_close(int status);
