/* A policy's `helpers`: patterns for the command lines of jobs that are the server's. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>

#include "base/regex.h"

struct helpers {
    struct regex **patterns;
    size_t count;
};

/* Replaces what `helpers` held by an array of patterns, which may be NULL. */
int helpers_compile(struct helpers *helpers, const cJSON *patterns, struct error *error);
void helpers_release(struct helpers *helpers);
/* 1 or 0, or -ETIME if the patterns are too slow for the event loop. */
int helpers_match(const struct helpers *helpers, const char *line, size_t length);
