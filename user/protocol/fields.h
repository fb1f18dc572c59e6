/* Building and reading the objects of the control socket and the audit log. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "policy/counter.h"
#include "policy/resources.h"

DEFINE_CLEANUP(cJSON *, cJSON_Delete)

/* {"op": op} */
cJSON *fields_new(const char *op);

/* `name` must outlive the object. Text is made valid UTF-8, and NULL becomes null. */
void fields_add_text(cJSON *object, const char *name, const char *text);
void fields_add_integer(cJSON *object, const char *name, int64_t value);
void fields_add_flag(cJSON *object, const char *name, bool value);
/* Takes over `item`. */
void fields_add(cJSON *object, const char *name, cJSON *item);

/* The item as one line of JSON for a log or a terminal, with control and direction characters escaped. */
char *fields_print(const cJSON *item);

/* A member that is missing or of another type reads as NULL, `otherwise` or false. */
const cJSON *fields_get(const cJSON *object, const char *name);
const char *fields_text(const cJSON *object, const char *name);
int64_t fields_integer(const cJSON *object, const char *name, int64_t otherwise);
bool fields_flag(const cJSON *object, const char *name);
/* Returns false, and leaves `value` as it is, unless the item is a number that can be held exactly. */
bool fields_read_integer(const cJSON *item, int64_t *value);

/* Resources as {"processes": 32, "memory": -1, "on_limit": 1}, in the units of enum resource, with -1 for
 * unlimited. A NULL object reads as empty. An unknown key or a bad value is an error. */
cJSON *resources_to_json(const struct resources *resources);
int resources_from_json(const cJSON *object, struct resources *resources, struct error *error);

/* The form that the control socket carries. `charge->counter` then points into `object`. */
int charge_from_json(const cJSON *object, struct charge *charge, struct error *error);
