/* Lines for a person to read on stdout, be it a terminal or a pipe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define ELLIPSIS "..."

struct output {
    size_t width;
    bool has_style;
};

/* How many bytes of the UTF-8 text fit into `width` columns, if `columns_of` gives each character's. Sets
 * `used` to the columns that they take. */
size_t output_fit(const char *text, int width, int (*columns_of)(uint32_t code_point), int *used);

struct output output_open(void);
/* Prints one line, made harmless and cut to the screen's width. */
void output_print(const struct output *screen, bool bold, const char *format, ...) PRINTF(3, 4);
/* Returns `status`, or a failure if stdout did not take everything. */
int output_close(int status);
