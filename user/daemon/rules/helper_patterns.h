/* A policy's `helpers`: patterns for the command lines of jobs that are the server's. */
#pragma once

#include <stdbool.h>

#include "base/regex.h"

struct helper_patterns {
    struct regex **patterns;
    size_t count;
};

/* Replaces what `helpers` held. `patterns` ends with NULL, or is NULL. */
int helper_patterns_set(struct helper_patterns *helpers, const char *const *patterns, struct error *error);
void helper_patterns_release(struct helper_patterns *helpers);
/* 1 or 0, or -ETIME if the patterns are too slow for the event loop. */
int helper_patterns_match(const struct helper_patterns *helpers, const char *line, size_t length);
