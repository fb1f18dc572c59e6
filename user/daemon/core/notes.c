#include "daemon/core/notes.h"

#include "base/text.h"

enum {
    MAX_NOTES = 16,
};

void notes_add(cJSON *notes, const char *text)
{
    const cJSON *note;

    cJSON_ArrayForEach(note, notes) {
        if (text_equal(note->valuestring, text))
            return;
    }
    if (cJSON_GetArraySize(notes) == MAX_NOTES) {
        cJSON_DeleteItemFromArray(notes, 0);
        cJSON_ReplaceItemInArray(notes, 0, cJSON_CreateString(NOTES_LEFT_OUT));
    }
    cJSON_AddItemToArray(notes, cJSON_CreateString(text));
}
