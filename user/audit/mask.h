/* Hiding what looks like a secret in a command line. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>

#include "base/buffer.h"

/* Carries from one argument to the next, as in `--password hunter2`. Zero it for each command line. */
struct mask {
    bool value_follows;
};

void mask_argument(struct mask *mask, const char *argument, size_t length, struct buffer *out);

/* `argv` holds arguments that each end in a NUL, as the kernel keeps them; the last may be cut short. */
cJSON *mask_argv_array(const char *argv, size_t length);
/* The same as one printable line of at most about `most` bytes. */
void mask_argv_line(const char *argv, size_t length, size_t most, struct buffer *out);
