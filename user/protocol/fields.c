#include "protocol/fields.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json/print.h"
#include "base/text.h"
#include "base/units.h"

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

const cJSON *fields_get(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

const char *fields_text(const cJSON *object, const char *name)
{
    return cJSON_GetStringValue(fields_get(object, name));
}

bool fields_read_integer(const cJSON *item, int64_t *value)
{
    if (cJSON_IsRaw(item))
        *value = strtoll(item->valuestring, NULL, 10);
    else if (cJSON_IsNumber(item) && fabs(item->valuedouble) <= LARGEST_EXACT)
        *value = (int64_t)item->valuedouble;
    else
        return false;
    return true;
}

int64_t fields_integer(const cJSON *object, const char *name, int64_t otherwise)
{
    int64_t value;

    return fields_read_integer(fields_get(object, name), &value) ? value : otherwise;
}

bool fields_flag(const cJSON *object, const char *name)
{
    return cJSON_IsTrue(fields_get(object, name));
}

char *fields_print(const cJSON *item)
{
    CLEANUP(freep) char *text = json_print(item);
    struct buffer printable = {0};

    text_add_printable_json(&printable, text, strlen(text));
    return buffer_take(&printable);
}

cJSON *resources_to_json(const struct resources *resources)
{
    cJSON *object = cJSON_CreateObject();

    for (enum resource i = 0; i < RESOURCE_COUNT; i++) {
        uint64_t value = resources->value[i];

        if (resources_has(resources, i) &&
            !cJSON_AddNumberToObject(object, resource_name(i),
                                     value == RESOURCE_UNLIMITED ? -1 : (double)value))
            memory_exhausted();
    }
    return object;
}

int resources_from_json(const cJSON *object, struct resources *resources, struct error *error)
{
    struct resources read = {0};
    const cJSON *member;

    if (object && !cJSON_IsObject(object))
        return error_set(error, -EINVAL, "\"resources\" must be an object");
    cJSON_ArrayForEach(member, object) {
        int resource = resource_find(member->string, error);

        if (resource < 0)
            return resource;
        if (!cJSON_IsNumber(member) || !resource_takes(resource, member->valuedouble))
            return error_set(error, -EINVAL, "\"%s\" has a value that it cannot take", member->string);
        resources_set(&read, resource,
                      member->valuedouble < 0 ? RESOURCE_UNLIMITED : (uint64_t)member->valuedouble);
    }
    *resources = read;
    return 0;
}

int charge_from_json(const cJSON *object, struct charge *charge, struct error *error)
{
    const char *scope = fields_text(object, "scope");
    double window = cJSON_GetNumberValue(fields_get(object, "window"));
    struct charge read = {
        .counter = fields_text(object, "counter"),
        .max = cJSON_GetNumberValue(fields_get(object, "max")),
        .amount = cJSON_GetNumberValue(fields_get(object, "amount")),
        .ceiling = fields_flag(object, "ceiling"),
        .calendar = fields_flag(object, "calendar"),
        .below = fields_flag(object, "below"),
        .refundable = fields_flag(object, "refundable"),
        .has_lower_max = fields_flag(object, "has_lower_max"),
    };

    if (!read.counter || strlen(read.counter) > COUNTER_MAX_NAME)
        return error_set(error, -EINVAL, "a charge needs a \"counter\" of at most %d bytes",
                         COUNTER_MAX_NAME);
    if (scope_parse(scope, &read.scope) < 0)
        return error_set(error, -EINVAL, "a charge needs a \"scope\" of session, grant or global");
    if (!(window >= 1 && window <= (double)UNITS_MAX_DURATION_MS))
        return error_set(error, -EINVAL, "a charge needs a \"window\" from a millisecond to ten years");
    if (!isfinite(read.max) || !isfinite(read.amount) || read.max < 0 || read.amount < 0)
        return error_set(error, -EINVAL, "a charge needs a \"max\" and an \"amount\" of 0 or more");
    read.window = (int64_t)ceil(window);
    *charge = read;
    return 0;
}
