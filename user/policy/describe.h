/* A policy's effective limits, as lines for a terminal. */
#pragma once

#include "policy/policy.h"

void policy_describe(const struct policy *policy, const struct machine *machine, struct buffer *out);
/* The rate and resource limits of one call. */
void policy_describe_call(const struct policy *policy, const char *tool, struct buffer *out);
