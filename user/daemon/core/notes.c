#include "daemon/core/notes.h"

#include "base/memory.h"
#include "base/text.h"

/* Takes over `text`. The array always ends with NULL. */
static void append(struct notes *notes, char *text)
{
    notes->texts = memory_resize(notes->texts, notes->count + 2, sizeof(*notes->texts));
    notes->texts[notes->count++] = text;
    notes->texts[notes->count] = NULL;
}

void notes_add(struct notes *notes, const char *text)
{
    for (size_t i = 0; i < notes->count; i++) {
        if (text_equal(notes->texts[i], text))
            return;
    }
    if (notes->count == NOTES_MAX) {
        free(notes->texts[0]);
        free(notes->texts[1]);
        memmove(notes->texts, notes->texts + 1, --notes->count * sizeof(*notes->texts));
        notes->texts[0] = memory_copy(NOTES_LEFT_OUT);
    }
    append(notes, memory_copy(text));
}

void notes_move(struct notes *from, struct notes *to)
{
    for (size_t i = 0; i < from->count; i++)
        append(to, from->texts[i]);
    from->count = 0;
    notes_release(from);
}

void notes_release(struct notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free(notes->texts[i]);
    free(notes->texts);
    *notes = (struct notes){0};
}
