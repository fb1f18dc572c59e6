/* Evidence `match`: which call's arguments show in a command line. */
#pragma once

#include <stddef.h>

enum {
    MATCH_MAX_WORDS = 32,
    MATCH_LONGEST_WORD = 512, /* gates cut arguments to this */
};

/* The arguments of one call. */
struct match_words {
    char **items;
    size_t count;
};

/* Keeps a copy, unless the word is too short to tell anything or the call has MATCH_MAX_WORDS. */
void match_words_add(struct match_words *words, const char *word);
void match_words_release(struct match_words *words);

enum {
    MATCH_NONE = -1,      /* no call's argument shows */
    MATCH_AMBIGUOUS = -2, /* some do, but they point at no single call */
};

/* The index of the one call that has a distinctive argument in `text`: one that shows as a whole word, and
 * is no part of an argument of another call that also shows. */
int argv_match_find(const char *text, size_t length, const struct match_words *const *calls, size_t count);
