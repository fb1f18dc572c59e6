/* The `tools` section. */
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/loader.h"

enum {
    MAX_TOOL_NAME = COUNTER_MAX_NAME / 2, /* it is part of the name of its rate_limit's counter */
    OWN_KEYS = 4,                         /* how many of tool_keys only a single tool may have */
    APPROVAL_TIMEOUT_MS = 5 * 60 * 1000,
};

static int load_action(struct loader *loader, const struct node *node, void *target)
{
    static const char *const actions[] = {
        [DECISION_ALLOW] = "allow", [DECISION_DENY] = "deny", [DECISION_HOLD] = "require_approval", NULL};
    struct tool *tool = target;
    int action = loader_choice(loader, node, actions);

    if (action < 0)
        return action;
    tool->action = action;
    if (action != DECISION_ALLOW)
        tool->action_rule = memory_format("%s.action", tool->section);
    return 0;
}

static int load_approval_timeout(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;
    uint64_t timeout;

    if (!node->text || units_parse_duration(node->text, &timeout) < 0 || !timeout)
        return loader_refuse(loader, node, "a duration such as \"5m\"");
    tool->approval_timeout = (int64_t)timeout;
    return 0;
}

static int load_class(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    tool->class = node->text;
    return loader_choice(loader, node,
                         (const char *const[]){"Read", "Write", "Execute", "Destructive", NULL});
}

static int load_risk(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    tool->risk = node->text;
    return loader_choice(loader, node, (const char *const[]){"low", "medium", "high", "critical", NULL});
}

static int load_serial(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    if (node->type != NODE_BOOLEAN)
        return loader_refuse(loader, node, "true or false");
    tool->serial = text_equal(node->text, "true");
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

    return loader_resources(loader, node, RESOURCE_SCOPE_CALL, &tool->resources);
}

static const struct loader_key tool_keys[] = {
    {"resources", .load = load_resources},
    {"class", .load = load_class},
    {"risk", .load = load_risk},
    {"serial", .load = load_serial},
    /* The rules for all tools take the keys from here on. */
    {"action", .load = load_action},
    {"reason", .load = load_reason},
    {"approval_timeout", .load = load_approval_timeout},
    {"limits", .load = load_limits},
    {"rate_limit", .load = load_rate_limit},
    {"require", .load = load_require},
    {"deny_if", .load = load_deny_if},
    {"rules", .load = load_rules},
    {0},
};

int loader_tool_name(struct loader *loader, const char *name, unsigned line)
{
    if (strchr(name, '*') && !text_equal(name, "*"))
        return loader_fail(loader, line, "\"%.80s\" is a pattern; list each tool by its exact name", name);
    if (!*name || strlen(name) > MAX_TOOL_NAME)
        return loader_fail(loader, line, "a tool's name must have 1 to %d bytes", MAX_TOOL_NAME);
    return loader_check_spaces(loader, name, line);
}

static int load_tool(struct loader *loader, const struct node *node, struct tool *tool)
{
    tool->approval_timeout = APPROVAL_TIMEOUT_MS;
    if (loader_section(loader, node, tool->name ? tool_keys : tool_keys + OWN_KEYS, tool) < 0)
        return -EINVAL;
    if (tool->action != DECISION_HOLD && node_find(node, "approval_timeout"))
        return loader_fail(loader, node_find(node, "approval_timeout")->key_line,
                           "\"approval_timeout\" needs \"action\": \"require_approval\"");
    if (tool->reason && !node_find(node, "action"))
        return loader_fail(loader, node_find(node, "reason")->key_line,
                           "\"reason\" explains an \"action\", and this tool has none; to deny it, add "
                           "\"action\": \"deny\"");
    return 0;
}

int load_all_tools(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    if (policy->all.section)
        return loader_fail(loader, node->key_line,
                           "\"all_tools\" and the tool \"*\" mean the same; keep one of them");
    policy->all.section = memory_copy(text_equal(node->key, "*") ? "tools.*" : "all_tools");
    return load_tool(loader, node, &policy->all);
}

int load_tools(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object with a key for each tool");
    policy->tools = memory_new(node_count(node), sizeof(*policy->tools));
    for (const struct node *member = node->first; member; member = member->next) {
        if (text_equal(member->key, "*")) {
            if (load_all_tools(loader, member, policy) < 0)
                return -EINVAL;
            continue;
        }

        struct tool *tool = &policy->tools[policy->tool_count++];

        tool->name = member->key;
        tool->section = memory_format("tools.%s", tool->name);
        if (loader_tool_name(loader, tool->name, member->key_line) < 0 || load_tool(loader, member, tool) < 0)
            return -EINVAL;
        table_put(&policy->tools_by_name, tool->name, strlen(tool->name), tool);
    }
    return 0;
}
