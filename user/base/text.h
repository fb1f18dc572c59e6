/* UTF-8, and making untrusted bytes safe to show. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

#define MARKDOWN_FENCE "```"
#define MARKDOWN_FENCE_ADVICE "the text is inside a Markdown code fence; delete the lines that start with ```"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The length of the byte order mark that the text begins with, or 0. */
static inline size_t text_byte_order_mark(const char *text, size_t length)
{
    return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

/* Whether the byte belongs to a UTF-8 sequence that an earlier byte began. */
static inline bool text_continues(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Both count from 1, and the column counts characters. */
struct text_place {
    unsigned line;
    unsigned column;
};

/* Where `at` lies in `text`. A line ends with LF, CRLF or CR. */
struct text_place text_locate(const char *text, const char *at);

/* The length of the well-formed UTF-8 sequence at `bytes`, with its code point, or 0 if there is none. */
size_t text_decode(const char *bytes, size_t length, uint32_t *code_point);
/* Writes a code point as UTF-8, and returns how many bytes that took, which is at most 4. */
size_t text_encode(uint32_t code_point, char *out);
/* How many of the bytes, up to `most`, can be shown without cutting a character in two. */
size_t text_fit(const char *bytes, size_t length, size_t most);
/* A copy of as much of the text as text_fit() allows, or NULL if `text` is. The caller frees it. */
char *text_copy_fitting(const char *text, size_t most);
/* Appends the bytes with each ill-formed sequence replaced by U+FFFD. */
void text_add_valid(struct buffer *out, const char *bytes, size_t length);
/* Appends the bytes with control and direction characters, and ill-formed bytes, spelled as escapes. */
void text_add_printable(struct buffer *out, const char *bytes, size_t length);
/* The same for valid JSON, which keeps its meaning. An ill-formed byte in a string becomes U+FFFD. */
void text_add_printable_json(struct buffer *out, const char *bytes, size_t length);

/* Turns words that each end with a NUL into one line with spaces, in place. Returns its length. */
size_t text_join_words(char *words, size_t length);
