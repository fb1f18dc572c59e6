/* Finds and reads an argument of a call. If servers might read the argument in different ways, the result is
 * a "doubt" instead, and a rule that needs the argument denies the call. */
#pragma once

#include "base/json/json.h"
#include "base/regex.h"

/* A zeroed struct means that there is no path. */
struct argument_path {
    const char *text; /* "args.options.force" */
    struct path_step *steps;
    size_t count;
};

/* Borrows `text`. -EINVAL unless it is "args." and names between dots. */
int path_parse(const char *text, struct argument_path *path, struct error *error);
void path_release(struct argument_path *path);

/* Each returns NULL, or the doubt. That is static text which completes the sentence "the policy must read
 * PATH, which". */

/* `value` is absent if the argument is missing. */
const char *argument_find(struct json arguments, const struct argument_path *path, struct json *value);
const char *argument_text(struct json value, struct buffer *text);
const char *argument_number(struct json value, double *number);
