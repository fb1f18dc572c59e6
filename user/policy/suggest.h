/* Finds the known word that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

/* Zero it, set `word`, and offer every known word. `nearest` is then the best of them. */
struct spelling {
    const char *word;
    const char *nearest;
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *known);
