/* The `tools` section. */
#include <errno.h>

#include "policy/loader.h"
#include "util/text.h"

enum {
    MAX_TOOL_NAME = COUNTER_MAX_NAME / 2, /* it is part of the name of its rate_limit's counter */
};

static int load_action(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;
    bool denies = false;

    if (node->text && text_equal(node->text, "require_approval"))
        return loader_unsupported(loader, node->line, node->text);
    if (loader_denies(loader, node, &denies) < 0)
        return -EINVAL;
    if (denies)
        tool->denying_rule = memory_format("tools.%s.action", tool->name);
    return 0;
}

static int load_reason(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    return loader_string(loader, node, &tool->reason);
}

static int load_resources(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    return loader_resources(loader, node, &tool->resources);
}

static const struct key tool_keys[] = {
    {"action", .load = load_action},
    {"reason", .load = load_reason},
    {"limits", .load = load_limits},
    {"rate_limit", .load = load_rate_limit},
    {"resources", .load = load_resources},
    {"require", .load = NULL},
    {"deny_if", .load = NULL},
    {"approval_timeout", .load = NULL},
    {"rules", .load = NULL},
    {0},
};

static int load_tool(struct loader *loader, const struct node *node, struct tool *tool)
{
    tool->name = node->key;
    if (text_equal(tool->name, "*"))
        return loader_unsupported(loader, node->key_line, tool->name);
    if (strchr(tool->name, '*'))
        return loader_fail(loader, node->key_line, "\"%.80s\" is a pattern; list each tool by its exact name",
                           tool->name);
    if (!*tool->name || strlen(tool->name) > MAX_TOOL_NAME)
        return loader_fail(loader, node->key_line, "a tool's name must have 1 to %d bytes", MAX_TOOL_NAME);
    if (loader_section(loader, node, tool_keys, tool) < 0)
        return -EINVAL;
    if (tool->reason && !node_find(node, "action"))
        return loader_fail(loader, node_find(node, "reason")->key_line,
                           "\"reason\" explains an \"action\", and this tool has none; to deny it, add "
                           "\"action\": \"deny\"");
    return 0;
}

int load_tools(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object with a key for each tool");
    policy->tools = memory_new(node_count(node), sizeof(*policy->tools));
    for (const struct node *member = node->first; member; member = member->next) {
        struct tool *tool = &policy->tools[policy->tool_count++];

        if (load_tool(loader, member, tool) < 0)
            return -EINVAL;
        table_put(&policy->tools_by_name, tool->name, strlen(tool->name), tool);
    }
    return 0;
}
