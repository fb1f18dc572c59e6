/* The words of a call: its string and number arguments, by which the daemon recognises its jobs. */
#pragma once

#include "base/json/json.h"

enum {
    WORDS_MAX = 32,
    WORD_MAX_LENGTH = 512,
};

struct words {
    char *word[WORDS_MAX + 1]; /* ended by NULL */
};

/* Takes the first values that are not empty, at any depth. Each is cut at its limit, or at a NUL. */
void words_read(struct json arguments, struct words *words);
void words_release(struct words *words);
