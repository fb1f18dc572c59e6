/* Texts for the agent that wait for a tool result to carry them. */
#pragma once

#include "protocol/fields.h"

#define NOTES_LEFT_OUT "forkfence: some earlier notes were left out."

/* Adds a copy of `text` to an array, unless it is there already. In a full one the oldest make room, and a
 * first note says so. */
void notes_add(cJSON *notes, const char *text);
