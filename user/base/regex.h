/* Unanchored PCRE2 patterns, with a bound on the work of one match. */
#pragma once

#include "base/error.h"

struct regex;

int regex_compile(const char *pattern, struct regex **regex, struct error *error);
void regex_free(struct regex *regex);
/* 1 or 0, or -ETIME if the match ran out of steps. The text need not be valid UTF-8. */
int regex_match(const struct regex *regex, const char *text, size_t length);
/* The same, and gives the span of the first group, or of the whole match if no group took part. */
int regex_find(const struct regex *regex, const char *text, size_t length, size_t *start, size_t *span);
