/* The host's policy, as its daemon passed it. A call holds on to the one that judged it, which a reload may
 * replace meanwhile. */
#pragma once

#include "policy/policy.h"

struct ceiling {
    struct policy *policy;
    size_t holders;
};

/* Borrows `fd`. The caller is the first holder. */
int ceiling_read(int fd, struct ceiling **ceiling, struct error *error);
/* Each accepts NULL. */
struct ceiling *ceiling_hold(struct ceiling *ceiling);
void ceiling_drop(struct ceiling *ceiling);
