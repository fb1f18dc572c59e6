/* Copies an object or an array with some parts changed. The other parts keep their exact bytes. Both
 * functions take spans as json_lenient.h gives them. */
#pragma once

#include "base/json/json.h"

#define EDIT_LITERAL(text) ((struct json){(text), sizeof(text) - 1})

struct edit_change {
    const char *name;
    struct json value; /* absent: the member is removed */
};

static inline struct json edit_span(const struct buffer *buffer)
{
    return (struct json){buffer->data, buffer->length};
}

/* Changes every member of each name, or adds one if there is none. Takes at most 32 changes. */
void edit_object(struct buffer *out, struct json object, const struct edit_change *changes, size_t count);
/* Returns how many items were left out. */
size_t edit_array(struct buffer *out, struct json array, bool (*drops)(struct json item, const void *context),
                  const void *context);
