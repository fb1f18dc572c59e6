#include "protocol/fields.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

/* Beyond it a double no longer holds every integer. */
#define LARGEST_EXACT 9007199254740992.0

static cJSON *checked(cJSON *item)
{
    if (!item)
        memory_exhausted();
    return item;
}

static cJSON *text_item(const char *text)
{
    CLEANUP(buffer_release) struct buffer valid = {0};

    if (!text)
        return checked(cJSON_CreateNull());
    text_add_valid(&valid, text, strlen(text));
    return checked(cJSON_CreateString(buffer_text(&valid)));
}

cJSON *fields_new(const char *op)
{
    cJSON *object = checked(cJSON_CreateObject());

    fields_add_text(object, "op", op);
    return object;
}

void fields_add(cJSON *object, const char *name, cJSON *item)
{
    cJSON_AddItemToObjectCS(object, name, checked(item));
}

void fields_add_text(cJSON *object, const char *name, const char *text)
{
    fields_add(object, name, text_item(text));
}

void fields_add_integer(cJSON *object, const char *name, int64_t value)
{
    char digits[24];

    /* cJSON prints a number by way of a double, slowly and perhaps with an exponent. */
    (void)snprintf(digits, sizeof(digits), "%" PRId64, value);
    fields_add(object, name, cJSON_CreateRaw(digits));
}

void fields_add_flag(cJSON *object, const char *name, bool value)
{
    fields_add(object, name, cJSON_CreateBool(value));
}

cJSON *fields_text_array(const char *const *texts)
{
    cJSON *array = checked(cJSON_CreateArray());

    for (; texts && *texts; texts++)
        cJSON_AddItemToArray(array, text_item(*texts));
    return array;
}

const cJSON *fields_get(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

const char *fields_text(const cJSON *object, const char *name)
{
    return cJSON_GetStringValue(fields_get(object, name));
}

int64_t fields_integer(const cJSON *object, const char *name, int64_t otherwise)
{
    const cJSON *item = fields_get(object, name);

    if (cJSON_IsRaw(item))
        return strtoll(item->valuestring, NULL, 10);
    if (!cJSON_IsNumber(item) || !(item->valuedouble >= -LARGEST_EXACT && item->valuedouble <= LARGEST_EXACT))
        return otherwise;
    return (int64_t)item->valuedouble;
}

bool fields_flag(const cJSON *object, const char *name)
{
    return cJSON_IsTrue(fields_get(object, name));
}

char *fields_print(const cJSON *item)
{
    CLEANUP(freep) char *text = cJSON_PrintUnformatted(item);
    struct buffer printable = {0};

    if (!text)
        memory_exhausted();
    text_add_printable_json(&printable, text, strlen(text));
    return buffer_take(&printable);
}
