#include "control/approval.h"

#include "util/json.h"
#include "util/text.h"

/* In valid JSON, only white space and DEL would be given an escape that JSON lacks. */
static char *harmless_json(const char *text)
{
    CLEANUP(buffer_release) struct buffer out = {0};

    while (*text) {
        size_t length = strcspn(text, "\t\n\r\x7f");

        text_add_printable(&out, text, length);
        text += length;
        if (*text)
            buffer_add_text(&out, *text++ == '\x7f' ? "\\u007f" : " ");
    }
    return buffer_take(&out);
}

char *approval_to_json(const cJSON *description)
{
    CLEANUP(cJSON_Deletep) cJSON *object = cJSON_Duplicate(description, true);
    const char *arguments = fields_text(description, "arguments") ?: "";
    struct json_fault fault;
    struct json value;

    cJSON_DeleteItemFromObjectCaseSensitive(object, "op");
    if (!fields_flag(description, "truncated") &&
        json_scan(arguments, strlen(arguments), 0, &value, &fault) == 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(object, "arguments");
        fields_add(object, "arguments", cJSON_CreateRaw(arguments));
    }

    CLEANUP(freep) char *text = cJSON_PrintUnformatted(object);

    if (!text)
        memory_exhausted();
    return harmless_json(text);
}
