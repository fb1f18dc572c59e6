/* A test of one argument, and the operators that it can use. */
#pragma once

#include "policy/argument.h"
#include "policy/document.h"

struct condition {
    struct argument_path path;
    const struct comparison *comparison;
    const struct node *value;
    bool loose; /* "5" equals 5, as in the policies of Intercept */
    struct regex *regex;
    struct buffer places; /* normalised hosts or directories, each ended by a NUL */
};

struct conditions {
    struct condition *items;
    size_t count;
};

/* The result of a test. If there is a `doubt` (see argument.h), `holds` means nothing. */
struct finding {
    bool holds;
    const char *doubt;                 /* static text that follows the path in a sentence */
    bool missing;                      /* the call has no such argument */
    const struct condition *condition; /* the one that is in doubt, or else the first that fails */
};

/* Gives a condition its operator, and checks its `value` against that. -ENOENT: there is no such operator. */
int condition_prepare(struct condition *condition, const char *op, struct error *error);
/* Appends `args.amount lte 50000`, safe for a terminal. */
void condition_format(const struct condition *condition, struct buffer *out);

/* Whether all the conditions hold. A doubt about any of them takes precedence over one that fails. */
struct finding conditions_test(const struct conditions *conditions, struct json arguments);
void conditions_format(const struct conditions *conditions, struct buffer *out);
void conditions_release(struct conditions *conditions);
