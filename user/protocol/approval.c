#include "protocol/approval.h"

#include "base/json/json.h"
#include "base/text.h"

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
    return fields_print(object);
}
