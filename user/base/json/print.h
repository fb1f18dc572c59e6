/* Turns a cJSON tree into text. */
#pragma once

#include <cjson/cJSON.h>

#include "base/memory.h"

/* One line with no white space between tokens. Never NULL, and the caller frees it. For a log or a terminal,
 * use fields_print(), which also escapes control characters. */
static inline char *json_print(const cJSON *item)
{
    char *text = cJSON_PrintUnformatted(item);

    if (!text)
        memory_exhausted();
    return text;
}
