/* What a daemon with a dashboard is told of each tool, since it reads neither a user's policy nor the
 * server's stream. Any other daemon is told nothing. */
#pragma once

#include "base/table.h"
#include "gate/calls/client.h"
#include "mcp/reply.h"

struct briefing {
    cJSON *told;        /* the `tool` messages so far, or NULL */
    struct table known; /* the same, by grant and tool */
    size_t unlisted;    /* tools that only a client has named */
};

/* For a reply to `tools/list`. */
void briefing_hear_list(const struct party *party, const struct reply *reply);
void briefing_hear_call(const struct party *party, const char *tool);
/* For a new daemon. */
void briefing_repeat(struct calls *calls);
void briefing_release(struct briefing *briefing);
