/* The limits on the sandboxes that a tool creates, in a form that a gate can send to its daemon. */
#pragma once

#include "policy/policy.h"

/* Appends a line for each limit of each kind that the tool may create. A line has the limit's key, its value
 * and the kind's name, with a tab between them. Accepts a NULL `policy`. */
void sandbox_limits_describe(const struct policy *policy, const char *tool, struct buffer *out);
