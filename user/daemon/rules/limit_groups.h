/* Calls that have equal limits, counted together. Thousands of calls in flight have only a few different
 * limits. */
#pragma once

#include "daemon/rules/limits.h"

struct limit_group {
    struct limit_group *next;
    struct limits limits;
    size_t count;
};

/* Counts one more call with these limits in the list at `first`, and gives its group. */
struct limit_group *limit_groups_join(struct limit_group **first, const struct limits *limits);
/* Frees the group with its last call. */
void limit_groups_leave(struct limit_group **first, struct limit_group *group);
