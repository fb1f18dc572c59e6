/* The policy that habits suggest, as YAML with comments. */
#pragma once

#include "learn/habits.h"

/* `margin` is in percent. It sorts the tools. */
void draft_add(struct buffer *out, struct habits *habits, uint64_t margin);
