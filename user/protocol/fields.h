/* Building and reading the objects of the control socket and the audit log. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

DEFINE_CLEANUP(cJSON *, cJSON_Delete)

/* {"op": op} */
cJSON *fields_new(const char *op);

/* `name` must outlive the object. Text is made valid UTF-8, and NULL becomes null. */
void fields_add_text(cJSON *object, const char *name, const char *text);
void fields_add_integer(cJSON *object, const char *name, int64_t value);
void fields_add_flag(cJSON *object, const char *name, bool value);
/* Takes over `item`. */
void fields_add(cJSON *object, const char *name, cJSON *item);
/* An array of the texts before the first NULL. */
cJSON *fields_text_array(const char *const *texts);

/* The item as one line of JSON for a log or a terminal, with control and direction characters escaped. */
char *fields_print(const cJSON *item);

/* A member that is missing or of another type reads as NULL, `otherwise` or false. */
const cJSON *fields_get(const cJSON *object, const char *name);
const char *fields_text(const cJSON *object, const char *name);
int64_t fields_integer(const cJSON *object, const char *name, int64_t otherwise);
bool fields_flag(const cJSON *object, const char *name);
