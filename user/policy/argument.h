/* Finds and reads an argument of a call, unless a server might read it otherwise. */
#pragma once

#include "base/json/json.h"
#include "base/regex.h"

/* Zero is no path. */
struct path {
    const char *text; /* "args.options.force" */
    struct path_step *steps;
    size_t count;
};

/* Borrows `text`. -EINVAL unless it is "args." and names between dots. */
int path_parse(const char *text, struct path *path, struct error *error);
void path_release(struct path *path);

/* Each returns NULL, or the doubt: static text that follows the path in a sentence. */

/* `value` is absent if the argument is missing. */
const char *argument_find(struct json arguments, const struct path *path, struct json *value);
const char *argument_text(struct json value, struct buffer *text);
const char *argument_number(struct json value, double *number);
