/* OpenTelemetry's attributes. Each function appends KeyValue messages as the repeated `field` of a message.
 */
#pragma once

#include "audit/record.h"

enum {
    ATTRIBUTE_MAX_BYTES = 1024, /* of a text, or of a whole list; what is longer is cut, and ends in "..." */
};

void attributes_add_text(struct buffer *message, unsigned field, const char *key, const char *text);
void attributes_add_integer(struct buffer *message, unsigned field, const char *key, int64_t number);
/* Adds nothing for null, an object, an empty list or an absent value. */
void attributes_add_json(struct buffer *message, unsigned field, const char *key, struct json value);
/* Adds the record's members, but for those that say which call it is about and whose that is. A member has
 * OpenTelemetry's name if there is one, and is otherwise called forkfence.MEMBER. */
void attributes_add_record(struct buffer *message, unsigned field, const struct record *record);
