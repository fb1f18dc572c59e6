/* Texts for the agent that wait for a tool result to carry them. */
#pragma once

#include <stddef.h>

#define NOTES_LEFT_OUT "forkfence: some earlier notes were left out."

enum {
    NOTES_MAX = 16,
};

/* Zero is an empty list. */
struct notes {
    char **texts; /* oldest first, and then NULL; NULL itself if there is none */
    size_t count;
};

/* Adds a copy of `text`, unless it is there already. In a full list the oldest make room, and a first note
 * says so. */
void notes_add(struct notes *notes, const char *text);
/* Appends all of `from` to `to`, with no bound, and leaves `from` empty. */
void notes_move(struct notes *from, struct notes *to);
void notes_release(struct notes *notes);
