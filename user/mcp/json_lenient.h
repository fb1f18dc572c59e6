/* Lenient reading of what may not be JSON. It follows only quotes and brackets, to any depth, so its spans
 * must pass json_scan() before another function of util/json.h sees them. */
#pragma once

#include "base/json/json.h"

/* Zero at the start of a value. */
struct skim {
    size_t depth;
    bool in_string;
    bool escaped;
};

/* The offset of the first ',', ':', ']' or '}' outside strings and nested brackets; or `length`, and then a
 * later call goes on with the next bytes. */
size_t skim_to_delimiter(struct skim *skim, const char *bytes, size_t length);

/* The bytes without the white space around them. */
struct json skim_trim(const char *bytes, size_t length);

static inline bool skim_opens(struct json value, char first)
{
    return value.length && value.start[0] == first;
}

/* Steps through the items of an array, or the keys and values of an object. Zero `part` first. */
bool skim_next(struct json container, struct json *part);
/* The bracket or delimiter that follows a part which skim_next() gave. */
const char *skim_delimiter_after(struct json container, struct json part);

/* Whether `value` is a string that decodes to `text`. */
bool skim_string_is(struct json value, const char *text);

/* Gives each name's last value, as clients read it. False unless `object` is one whole object. */
bool skim_members(struct json object, const char *const *names, struct json *values, size_t count);
/* The same for one name. Absent if there is no such member. */
struct json skim_member(struct json object, const char *name);
/* As json_string(), for a span that has not been scanned. */
int skim_text(struct json value, struct buffer *out);
