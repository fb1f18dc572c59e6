/* Keeps hidden tools out of what the server lists. */
#pragma once

#include "gate/calls/call.h"
#include "mcp/reply.h"

bool hiding_is_on(const struct gate_client *client);
/* Appends the reply without the hidden tools, or returns false if it can stay as it is. */
bool hiding_add_reply(struct buffer *out, const struct gate_client *client, const struct reply *reply);
