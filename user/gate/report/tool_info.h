/* What a daemon with a dashboard is told of each tool, since it reads neither a user's policy nor the
 * server's stream. Any other daemon is told nothing. */
#pragma once

#include "base/table.h"
#include "gate/calls/client.h"
#include "mcp/reply.h"

struct tool_info {
    cJSON *told;        /* the `tool` messages so far, or NULL */
    struct table known; /* the same, by grant and tool */
    size_t unlisted;    /* tools that only a client has named */
};

/* For a reply to `tools/list`. */
void tool_info_hear_list(const struct gate_client *client, const struct reply *reply);
void tool_info_hear_call(const struct gate_client *client, const char *tool);
/* For a new daemon. */
void tool_info_repeat(struct call_table *calls);
void tool_info_release(struct tool_info *tool_info);
