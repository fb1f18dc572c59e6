/* How many more files this process may open. */
#pragma once

#include <stdbool.h>

enum {
    DESCRIPTORS_SPARE = 32,
};

/* Whether DESCRIPTORS_SPARE more can be opened. */
bool descriptors_to_spare(void);
/* Raises the limit as far as it goes. Children inherit that, and select() fails past 1,023. */
void descriptors_allow_all(void);
