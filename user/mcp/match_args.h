/* The string and number arguments of a call. The daemon looks for them in the command line of a new job, to
 * tell which call started it. */
#pragma once

#include "base/json/json.h"

enum {
    MATCH_ARGS_MAX = 32,
    MATCH_ARG_MAX_LENGTH = 512,
};

struct match_args {
    char *word[MATCH_ARGS_MAX + 1]; /* ended by NULL */
};

/* Takes the first values that are not empty, at any depth. Each is cut at its limit, or at a NUL. */
void match_args_read(struct json arguments, struct match_args *args);
void match_args_release(struct match_args *args);
