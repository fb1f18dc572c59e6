#include "gate/rpc/hiding.h"

#include "mcp/tool_list.h"

bool hiding_is_on(const struct gate_client *client)
{
    const struct call_table *calls = client->calls;

    return (calls->ceiling && policy_hides_any(calls->ceiling->policy)) ||
           (!calls->observe && policy_hides_any(client->policy));
}

static bool hides(const char *tool, const void *context)
{
    const struct gate_client *client = context;
    const struct call_table *calls = client->calls;

    return (calls->ceiling && policy_hides(calls->ceiling->policy, tool)) ||
           (!calls->observe && policy_hides(client->policy, tool));
}

bool hiding_add_reply(struct buffer *out, const struct gate_client *client, const struct reply *reply)
{
    return hiding_is_on(client) && tool_list_add_filtered(out, reply, &(struct tool_filter){hides, client});
}
