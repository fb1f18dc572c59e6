/* Finds characters that come with pasted text, and that a reader either cannot see or mistakes for ASCII. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct lookalike {
    const char *at;
    size_t length;   /* in bytes */
    bool is_visible; /* a dash or a quote; the others look like a space, or like nothing */
    char name[48];   /* "a no-break space (U+00A0)" */
};

/* Whether the text from `at` to `end` begins with one. */
bool lookalike_at(const char *at, const char *end, struct lookalike *found);
/* Finds the first one. */
bool lookalike_find(const char *start, const char *end, struct lookalike *found);
