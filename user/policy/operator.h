/* The operators of conditions, listed once. */
#pragma once

#include "policy/condition.h"

struct comparison {
    const char *name; /* NULL ends the table */
    const char *takes;
    /* Whether the condition's value suits it. It may leave a better cause than `takes` in `error`. */
    bool (*prepare)(struct condition *condition, struct error *error);
    struct finding (*test)(const struct condition *condition, struct json argument);
    unsigned accepts; /* of an ordering: a bit for each of below, equal and above */
    bool negated;
    bool tests_missing;
};

extern const struct comparison operators[];
