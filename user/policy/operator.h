/* The operators of conditions, listed once. */
#pragma once

#include "policy/condition.h"

#define DOUBT(text) ((struct finding){.doubt = (text)})
#define HOLDS(truth) ((struct finding){.holds = (truth)})

enum order {
    BELOW = 1 << 0,
    EQUAL = 1 << 1,
    ABOVE = 1 << 2,
};

struct comparison {
    const char *name;  /* NULL ends the table */
    const char *takes; /* describes the values that it accepts, for an error */
    /* Returns whether the condition's value suits the operator. If not, it may put a more exact cause than
     * `takes` in `error`. */
    bool (*prepare)(struct condition *condition, struct error *error);
    struct finding (*test)(const struct condition *condition, struct json argument);
    unsigned accepts; /* of an ordering: bits of enum order */
    bool negated;
    bool tests_missing;
};

extern const struct comparison operators[];
