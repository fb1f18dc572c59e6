#include "gate/rpc/hiding.h"

#include "mcp/tool_list.h"

bool hiding_is_on(const struct party *party)
{
    const struct calls *calls = party->calls;

    return (calls->ceiling && policy_hides_any(calls->ceiling->policy)) ||
           (!calls->observe && policy_hides_any(party->policy));
}

static bool hides(const char *tool, const void *context)
{
    const struct party *party = context;
    const struct calls *calls = party->calls;

    return (calls->ceiling && policy_hides(calls->ceiling->policy, tool)) ||
           (!calls->observe && policy_hides(party->policy, tool));
}

bool hiding_add_reply(struct buffer *out, const struct party *party, const struct reply *reply)
{
    return hiding_is_on(party) && tool_list_add_filtered(out, reply, &(struct tool_filter){hides, party});
}
