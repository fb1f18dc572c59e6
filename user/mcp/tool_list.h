/* A page of `tools/list`, with some tools taken out. */
#pragma once

#include "mcp/reply.h"

struct tool_filter {
    bool (*hides)(const char *tool, const void *context);
    const void *context;
};

/* Appends the edited reply. Returns false, and appends nothing, if it lists no tools or can stay as it is. */
bool tool_list_add_filtered(struct buffer *out, const struct reply *reply, const struct tool_filter *filter);
