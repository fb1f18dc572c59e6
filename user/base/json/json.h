/* Strict JSON, read in place. json_scan() checks a text once; the other functions then walk spans of that
 * text and build no tree. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/buffer.h"

enum {
    JSON_MAX_DEPTH = 512,
};

enum json_type {
    JSON_ABSENT, /* a zeroed struct json: every function here accepts one */
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

/* One value, as written: a string's span includes its quotes. */
struct json {
    const char *start;
    size_t length;
};

static inline const char *json_end(struct json value)
{
    return value.start + value.length;
}

/* The span of a C string that holds one valid JSON value. */
static inline struct json json_from_text(const char *text)
{
    return (struct json){text, strlen(text)};
}

enum json_flags {
    JSON_REFUSE_CR = 1 << 0,      /* a raw CR between tokens is a fault */
    JSON_REFUSE_REPEATS = 1 << 1, /* a key repeated in one object, however it is escaped, is a fault */
    JSON_ALLOW_BAD_UTF8 = 1 << 2, /* strings may hold ill-formed UTF-8 */
};

struct json_fault {
    size_t offset;
    const char *cause; /* static text, such as "a key is repeated" */
};

/* RFC 8259 and nothing more, but an escaped lone surrogate passes. Returns 0 or -EINVAL. */
int json_scan(const char *text, size_t length, unsigned flags, struct json *value, struct json_fault *fault);

enum json_type json_type(struct json value);

/* Step through an object or an array. Zero `value` or `item` before the first call. */
bool json_next_member(struct json object, struct json *key, struct json *value);
bool json_next_item(struct json array, struct json *item);

/* Looks up a member. Returns 0, with `value` absent if there is none or `object` is no object; or -ENOTUNIQ
 * if a key differs from `name` only by case or Unicode folding, or from a \u0000 on, so that some servers
 * would read it as `name`. Either way `value` is the last member with exactly that name. */
int json_member(struct json object, const char *name, struct json *value);

/* Whether `value` is a string that decodes to exactly `text`. */
bool json_string_is(struct json value, const char *text);
/* Appends a string's decoded bytes, NULs included. Returns -EINVAL for another type, and -EILSEQ if it
 * holds a lone surrogate, for which it appends U+FFFD. */
int json_string(struct json value, struct buffer *out);
/* -EINVAL for another type, -ERANGE if no finite double is near it. */
int json_number(struct json value, double *out);

/* Appends `bytes` as a quoted JSON string, with ill-formed UTF-8 replaced. */
void json_add_string(struct buffer *out, const char *bytes, size_t length);
