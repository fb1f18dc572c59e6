/* Writes the policy that the usage in a log suggests, as YAML with comments. */
#pragma once

#include "tools/learn/tool_usage.h"

/* `margin` is in percent. It sorts the tools. */
void draft_policy_add(struct buffer *out, struct usage_by_tool *by_tool, uint64_t margin);
