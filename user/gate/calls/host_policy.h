/* The host's ceiling, as the daemon passed it. It counts its holders, because a call keeps the ceiling that
 * judged it even after a reload. */
#pragma once

#include "policy/policy.h"

struct host_policy {
    struct policy *policy;
    size_t holders;
};

/* Borrows `fd`. The caller is the first holder. */
int host_policy_read(int fd, struct host_policy **ceiling, struct error *error);
/* Each accepts NULL. */
struct host_policy *host_policy_hold(struct host_policy *ceiling);
void host_policy_drop(struct host_policy *ceiling);
