/* Lenient reading of what may not be JSON. It follows only quotes and brackets, to any depth, so its spans
 * must pass json_scan() before another function of base/json/json.h sees them. */
#pragma once

#include "base/json/json.h"

/* Zero at the start of a value. */
struct lenient_cursor {
    size_t depth;
    bool in_string;
    bool escaped;
};

/* The offset of the first ',', ':', ']' or '}' outside strings and nested brackets. If there is none it
 * returns `length`, and a later call with the same cursor continues with the next bytes. */
size_t lenient_to_delimiter(struct lenient_cursor *cursor, const char *bytes, size_t length);

/* The bytes without the white space around them. */
struct json lenient_trim(const char *bytes, size_t length);

static inline bool lenient_opens(struct json value, char first)
{
    return value.length && value.start[0] == first;
}

/* Steps through the items of an array, or the keys and values of an object. Zero `part` first. */
bool lenient_next(struct json container, struct json *part);
/* The bracket or delimiter that follows a part which lenient_next() gave. */
const char *lenient_delimiter_after(struct json container, struct json part);

/* Whether `value` is a string that decodes to `text`. */
bool lenient_string_is(struct json value, const char *text);

/* Gives each name's last value, as clients read it. False unless `object` is one whole object. */
bool lenient_members(struct json object, const char *const *names, struct json *values, size_t count);
/* The same for one name. Absent if there is no such member. */
struct json lenient_member(struct json object, const char *name);
/* As json_string(), for a span that has not been scanned. */
int lenient_text(struct json value, struct buffer *out);
