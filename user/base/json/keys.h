/* Finds repeated keys. It holds the keys of every object that the scanner is inside, at no more than six
 * bytes each. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define JSON_KEYS_MAX_TEXT ((size_t)INT32_MAX)

struct json_keys {
    const char *text;
    const char *end;
    uint32_t *offsets; /* of opening quotes, innermost object last */
    size_t count;
    size_t capacity;
    struct buffer decoded[2];
};

void json_keys_release(struct json_keys *keys);
void json_keys_add(struct json_keys *keys, const char *key);
/* Forgets the keys from index `first` on, which are one object's. Returns one that repeats another, or NULL.
 */
const char *json_keys_close(struct json_keys *keys, size_t first);
