/* Copies a piece of a process's memory, and searches it for a short string. */
#pragma once

#include "maps.h"

#define TEXT_BLOCK 32

/* Up to eight characters of a literal, as the number that they make in memory. */
#define TEXT_CHAR(literal, i) \
    ((i) < sizeof(literal) - 1 ? (__u64)(__u8)(literal)[(i) % sizeof(literal)] << 8 * (i) : 0)
#define TEXT_WORD(literal) \
    (TEXT_CHAR(literal, 0) | TEXT_CHAR(literal, 1) | TEXT_CHAR(literal, 2) | TEXT_CHAR(literal, 3) | \
     TEXT_CHAR(literal, 4) | TEXT_CHAR(literal, 5) | TEXT_CHAR(literal, 6) | TEXT_CHAR(literal, 7))
#define TEXT_MASK(literal) (~0ULL >> 8 * (9 - sizeof(literal)))

#define TEXT_HAS(text, at, literal) ((text_word(text, at) & TEXT_MASK(literal)) == TEXT_WORD(literal))
#define TEXT_FIND(slot, from, literal) text_find(slot, from, TEXT_WORD(literal), TEXT_MASK(literal))

static __always_inline struct text *text_at(__u32 slot)
{
    return bpf_map_lookup_elem(&scratch_texts, &slot);
}

/* The bytes at an offset. NULL if that lies outside the text; a negative one does. */
static __always_inline const void *text_bytes(const struct text *text, __u64 at)
{
    barrier_var(at);
    return at < TEXT_SIZE && at < text->length ? text->bytes + at : NULL;
}

static __always_inline __u64 text_word(const struct text *text, __u64 at)
{
    const __u64 *word = text_bytes(text, at);

    return word ? *word : 0;
}

static __always_inline const struct container_id *text_id(const struct text *text, __u64 at)
{
    return at + CONTAINER_ID_LENGTH <= text->length ? text_bytes(text, at) : NULL;
}

/* Reads the first TEXT_SIZE bytes at most. Returns whether it could. */
static __always_inline bool text_read(struct text *text, __u64 address, __u64 length)
{
    barrier_var(length);
    if (length > TEXT_SIZE)
        length = TEXT_SIZE;
    text->length = length;
    return !bpf_probe_read_user(text->bytes, length, (void *)address); // NOLINT(*-int-to-ptr)
}

/* A function of its own, so that the verifier walks two short loops and not one long one. */
__noinline int text_find_in_block(__u32 slot, __u32 from, __u64 word, __u64 mask)
{
    const struct text *text = text_at(slot);
    const char *block = text ? text_bytes(text, from) : NULL;

    for (int i = 0; block && i < TEXT_BLOCK; i++) {
        if ((*(const __u64 *)(block + i) & mask) == word)
            return (int)from + i;
    }
    return -1;
}

/* The first offset at which the masked word begins, or -1. */
__noinline int text_find(__u32 slot, __u32 from, __u64 word, __u64 mask)
{
    const struct text *text = text_at(slot);

    for (__u32 i = 0; text && i < TEXT_SIZE && from + i < text->length; i += TEXT_BLOCK) {
        int found = text_find_in_block(slot, from + i, word, mask);

        if (found >= 0)
            return (__u32)found < text->length ? found : -1;
    }
    return -1;
}
