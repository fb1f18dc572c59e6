#include "policy/suggest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_COMPARED = 40,
    MIN_PART = 3,
};

/* The edits that turn one into the other, whatever their case. Swapping two neighbours is one. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {0};
    size_t rows = strnlen(a, MAX_COMPARED);
    size_t columns = strnlen(b, MAX_COMPARED);

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }

            size_t change = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);

            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + change);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
    const char *word = suggestion->word;
    size_t distance = edit_distance(word, known);

    /* "mem" and "max_memory_bytes" are many edits from "memory", yet mean it. */
    if (strlen(word) >= MIN_PART && (strcasestr(word, known) || strcasestr(known, word)))
        distance = MIN(distance, 2);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = known;
        suggestion->distance = distance;
    }
}
