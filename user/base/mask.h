/* Hiding what looks like a secret in a command line. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct cJSON;

/* The state that carries over from one argument to the next, as in `--password hunter2`. Zero it for each
 * command line. */
struct mask {
    bool value_follows;
};

void mask_argument(struct mask *mask, const char *argument, size_t length, struct buffer *out);

/* `argv` holds arguments that each end in a NUL, as the kernel keeps them; the last may be cut short. Appends
 * each one masked, as valid UTF-8, and ended by a NUL. */
void mask_argv(const char *argv, size_t length, struct buffer *out);
/* The same as a JSON array of strings. */
struct cJSON *mask_argv_array(const char *argv, size_t length);
/* The same as one printable line of at most about `most` bytes. */
void mask_argv_line(const char *argv, size_t length, size_t most, struct buffer *out);
