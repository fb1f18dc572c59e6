/* UTF-8, and other people's bytes made safe to show. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "util/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* The length of the well-formed UTF-8 sequence at `bytes`, with its code point, or 0 if there is none. */
size_t text_decode(const char *bytes, size_t length, uint32_t *code_point);
/* Appends the bytes with each ill-formed sequence replaced by U+FFFD. */
void text_add_valid(struct buffer *out, const char *bytes, size_t length);
/* Appends the bytes with control and direction characters, and ill-formed bytes, spelled as escapes. */
void text_add_printable(struct buffer *out, const char *bytes, size_t length);
/* The same for valid JSON, which keeps its meaning. */
void text_add_printable_json(struct buffer *out, const char *bytes, size_t length);
