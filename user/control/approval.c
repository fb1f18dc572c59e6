#include "control/approval.h"

#include "util/json.h"
#include "util/text.h"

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

    struct buffer out = {0};

    text_add_printable_json(&out, text, strlen(text));
    return buffer_take(&out);
}
