/* Request ids. An id is kept as it was sent, and matched by its value. */
#pragma once

#include "base/json/json.h"

enum {
    ID_MAX_LENGTH = 1024, /* as written */
};

/* Appends bytes that two ids share exactly when their values are equal: 7, 7.0 and 70e-1, or "8" and
 * "\u0038". No number is rounded. `id` need not have been scanned. -EINVAL unless it is a string or a number
 * within ID_MAX_LENGTH. */
int id_key(struct json id, struct buffer *key);
bool id_is_valid(struct json id);
