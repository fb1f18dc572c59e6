/* The policy that habits suggest, as YAML with comments. */
#pragma once

#include "tools/learn/tool_usage.h"

/* `margin` is in percent. It sorts the tools. */
void draft_add(struct buffer *out, struct habits *habits, uint64_t margin);
