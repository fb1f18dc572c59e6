#include "gate/hiding.h"

#include "mcp/tool_list.h"

bool hiding_is_on(const struct calls *calls)
{
    return (calls->ceiling && policy_hides_any(calls->ceiling->policy)) ||
           (!calls->observe && policy_hides_any(calls->policy));
}

static bool hides(const char *tool, const void *context)
{
    const struct calls *calls = context;

    return (calls->ceiling && policy_hides(calls->ceiling->policy, tool)) ||
           (!calls->observe && policy_hides(calls->policy, tool));
}

bool hiding_add_reply(struct buffer *out, const struct calls *calls, const struct reply *reply)
{
    return hiding_is_on(calls) && tool_list_add_filtered(out, reply, &(struct tool_filter){hides, calls});
}
