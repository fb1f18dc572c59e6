/* A policy's effective limits, as lines for a terminal. */
#pragma once

#include "policy/policy.h"

void policy_describe(const struct policy *policy, const struct host_capacity *capacity, struct buffer *out);
/* The rules and limits that a call of the tool meets, its own and those for all tools. */
void policy_describe_call(const struct policy *policy, const char *tool, struct buffer *out);
/* The same, under a line that says what becomes of the tool. */
void policy_describe_tool(const struct policy *policy, const char *tool, struct buffer *out);
/* The rules alone, with neither resources nor a class. */
void policy_describe_rules(const struct policy *policy, const char *tool, struct buffer *out);
/* What becomes of a call whose arguments pass: "allow", "require_approval", "deny" or "hidden". */
const char *policy_tool_action(const struct policy *policy, const char *tool);
/* What lets a call through if nothing denies it: "tools.NAME" or "default". */
const char *policy_allowing_rule(const struct policy *policy, const char *tool);
/* Whether the tool, or all tools, have an approval rule that only some arguments meet. */
bool policy_holds_by_arguments(const struct policy *policy, const char *tool);
