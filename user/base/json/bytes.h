/* Searches that the JSON scanner and walker share. They read 16 bytes at a time, as SSE2 or NEON. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef signed char json_block __attribute__((vector_size(16)));

/* Pads with quotes, which end every search. */
static inline json_block json_block_load(const char *at, const char *end)
{
    json_block block;

    if (__builtin_expect(end - at >= (long)sizeof(block), 1)) {
        memcpy(&block, at, sizeof(block));
        return block;
    }

    json_block padded;

    memset(&padded, '"', sizeof(padded));
    memcpy(&padded, at, (size_t)(end - at));
    return padded;
}

/* The index of the first byte that is set, or the size of a block. */
static inline size_t json_block_first(json_block hits)
{
    uint64_t half[2];

    memcpy(half, &hits, sizeof(half));
    if (half[0])
        return (size_t)__builtin_ctzll(le64toh(half[0])) / 8;
    return half[1] ? 8 + (size_t)__builtin_ctzll(le64toh(half[1])) / 8 : sizeof(hits);
}

/* The next quote, backslash, control character or byte beyond ASCII; or `end`. */
static inline const char *json_skip_plain(const char *at, const char *end)
{
    for (;; at += sizeof(json_block)) {
        json_block block = json_block_load(at, end);
        size_t first = json_block_first((json_block)((block == '"') | (block == '\\') | (block < ' ')));

        if (first < sizeof(block))
            return at + first;
    }
}

/* The next quote, bracket or brace; or `end`. A bracket and its brace differ in one bit. */
static inline const char *json_skip_flat(const char *at, const char *end)
{
    for (;; at += sizeof(json_block)) {
        json_block block = json_block_load(at, end);
        json_block braces = block | 0x20;
        size_t first = json_block_first((json_block)((block == '"') | (braces == '{') | (braces == '}')));

        if (first < sizeof(block))
            return at + first;
    }
}

/* Skips runs of bytes in which every quote has a single backslash before it. It reads the two bytes before
 * `at`. */
static inline const char *json_skip_escaped_quotes(const char *at, const char *end)
{
    const long run = 8 * sizeof(json_block);

    for (; end - at >= run; at += run) {
        json_block others = {0};

#pragma GCC unroll 8
        for (long i = 0; i < run; i += sizeof(json_block)) {
            json_block back[3];

            memcpy(&back[0], at + i, sizeof(json_block));
            memcpy(&back[1], at + i - 1, sizeof(json_block));
            memcpy(&back[2], at + i - 2, sizeof(json_block));
            others |= (json_block)((back[0] == '"') & ((back[1] != '\\') | (back[2] == '\\')));
        }
        if (json_block_first(others) < sizeof(json_block))
            break;
    }
    return at;
}

/* From the opening quote of a string that is known to be valid, to just past its closing one. */
static inline const char *json_skip_string(const char *at, const char *end)
{
    for (;;) {
        long backslashes = 0;

        at = memchr(at + 1, '"', (size_t)(end - at - 1));
        if (!at)
            return end;
        while (at[-1 - backslashes] == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return at + 1;
    }
}

static inline bool json_is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* The value of a hexadecimal digit, or -1. */
static inline int json_hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}
