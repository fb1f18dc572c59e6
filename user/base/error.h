/* Errors and diagnostics. A function that can fail returns 0 or a negative errno; one whose failure a
 * person must read also fills a struct error. */
#pragma once

#include "base/memory.h"

struct error {
    char text[768];
};

/* Returns `code`, so that one line both explains and fails. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF(3, 4);

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_NOTICE, /* the default */
    LOG_LEVEL_DEBUG,
};

/* The most detailed level that is written. */
extern enum log_level log_level;

/* Sets log_level from the variable FORKFENCE_LOG, if that is set. */
int log_read_level(struct error *error);

/* Writes "forkfence: ..." as one line to stderr, with control characters made harmless. Returns `code`. */
int log_error(int code, const char *format, ...) PRINTF(2, 3);

/* The same at the other levels. The arguments are evaluated only if the line is written. */
#define log_notice(...) ((void)(log_level >= LOG_LEVEL_NOTICE && log_error(0, __VA_ARGS__)))
#define log_debug(...) ((void)(log_level >= LOG_LEVEL_DEBUG && log_error(0, "debug: " __VA_ARGS__)))
