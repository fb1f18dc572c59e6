/* Finds the known word that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

/* Zero it, set `word`, and offer every known word. `nearest` is then the best of them. */
struct suggestion {
    const char *word;
    const char *nearest;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);
