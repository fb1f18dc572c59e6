/* Reading resources from a restart record. */
#pragma once

#include "protocol/fields.h"

/* Lays the member `name` over `resources`, so one that the earlier daemon did not know keeps its value. */
static inline void saved_resources_read(const cJSON *record, const char *name, struct resources *resources)
{
    struct resources saved = {0};
    struct error ignored;

    if (resources_from_json(fields_get(record, name), &saved, &ignored) == 0)
        resources_overlay(resources, &saved);
}
