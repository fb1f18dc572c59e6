#include "daemon/rules/argv_match.h"

#include <ctype.h>

#include "base/text.h"

enum {
    SHORTEST_WORD = 3,
    CUT_WORD = MATCH_LONGEST_WORD - 4, /* a word this long may have been cut, at a boundary of UTF-8 */
    MAX_OCCURRENCES = 16,              /* of one word inside other words, before the search gives up */
    /* Bytes scanned for one command line. A client chooses the words, and must not stall the daemon. */
    MAX_SCANNED = 16 << 20,
    MAX_HITS = 256, /* beyond that, the words are too common to tell anything */
};

struct word_hit {
    const char *word;
    size_t call;
};

void match_words_add(struct match_words *words, const char *word)
{
    size_t length = strnlen(word, MATCH_LONGEST_WORD);

    while (length && isspace((unsigned char)word[length - 1]))
        length--;
    for (; length && isspace((unsigned char)*word); word++)
        length--;
    if (length < SHORTEST_WORD || words->count == MATCH_MAX_WORDS)
        return;
    words->items = memory_resize(words->items, words->count + 1, sizeof(char *));
    words->items[words->count++] = memory_copy_n(word, length);
}

void match_words_release(struct match_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct match_words){0};
}

/* Whether two neighbouring characters belong to the same word. */
static bool joins(char a, char b)
{
    return isalnum((unsigned char)a) && isalnum((unsigned char)b);
}

static bool shows(const char *text, size_t length, const char *word)
{
    const char *end = text + length;
    size_t size = strlen(word);
    int tries = MAX_OCCURRENCES;

    for (const char *at = text; tries-- && (at = memmem(at, (size_t)(end - at), word, size)); at++) {
        if ((at == text || !joins(at[-1], at[0])) &&
            (at + size == end || size >= CUT_WORD || !joins(at[size - 1], at[size])))
            return true;
    }
    return false;
}

static bool is_distinctive(const struct word_hit *hit, const struct word_hit *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (all[i].call != hit->call && strstr(all[i].word, hit->word))
            return false;
    }
    return true;
}

int argv_match_find(const char *text, size_t length, const struct match_words *const *calls, size_t count)
{
    struct word_hit hits[MAX_HITS];
    size_t scanned = 0;
    size_t seen = 0;
    int found = MATCH_NONE;

    for (size_t call = 0; call < count; call++) {
        for (size_t i = 0; i < calls[call]->count; i++) {
            scanned += length;
            if (scanned > MAX_SCANNED)
                return MATCH_AMBIGUOUS;
            if (!shows(text, length, calls[call]->items[i]))
                continue;
            if (seen == MAX_HITS)
                return MATCH_AMBIGUOUS;
            hits[seen++] = (struct word_hit){calls[call]->items[i], call};
        }
    }
    for (size_t i = 0; i < seen; i++) {
        if (found == (int)hits[i].call || !is_distinctive(&hits[i], hits, seen))
            continue;
        if (found != MATCH_NONE)
            return MATCH_AMBIGUOUS;
        found = (int)hits[i].call;
    }
    return seen && found == MATCH_NONE ? MATCH_AMBIGUOUS : found;
}
