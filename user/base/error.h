/* Errors and diagnostics. A function that can fail returns 0 or a negative errno; one whose failure a
 * person must read also fills a struct error. */
#pragma once

#include "base/memory.h"

struct error {
    char text[768];
};

/* Returns `code`, so that one line both explains and fails. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Writes "forkfence: ..." as one line to stderr, with control characters made harmless. Returns `code`. */
int log_error(int code, const char *format, ...) PRINTF(2, 3);
#define log_notice(...) ((void)log_error(0, __VA_ARGS__))
