#include "policy/model.h"

#include <string.h>

struct policy *policy_new(void)
{
    return memory_new(1, sizeof(struct policy));
}

static void tool_release(struct tool *tool)
{
    for (size_t i = 0; i < tool->limit_count; i++) {
        free(tool->limits[i].rule);
        free(tool->limits[i].defined);
        path_release(&tool->limits[i].amount_from);
        conditions_release(&tool->limits[i].when);
    }
    for (size_t i = 0; i < tool->rule_count; i++) {
        free(tool->rules[i].name);
        conditions_release(&tool->rules[i].conditions);
    }
    free(tool->rules);
    free(tool->section);
    free(tool->limits);
    free(tool->action_rule);
}

static void selector_release(struct user_selector *selector)
{
    free((void *)selector->users);
    free((void *)selector->groups);
    free((void *)selector->namespaces);
}

static void host_rules_release(struct policy *policy)
{
    for (size_t i = 0; i < policy->fence_rule_count; i++) {
        free((void *)policy->fence_rules[i].agents);
        free(policy->fence_rules[i].labels);
        selector_release(&policy->fence_rules[i].who);
    }
    for (size_t i = 0; i < policy->override_count; i++) {
        selector_release(&policy->overrides[i].who);
        free(policy->overrides[i].tools);
    }
    free(policy->fence_rules);
    free(policy->overrides);
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->tool_count; i++)
        tool_release(&policy->tools[i]);
    tool_release(&policy->all);
    table_release(&policy->tools_by_name, NULL);
    table_release(&policy->hidden, NULL);
    for (size_t i = 0; i < policy->sandbox_count; i++)
        sandbox_kind_release(&policy->sandboxes[i]);
    host_rules_release(policy);
    free(policy->sandboxes);
    free(policy->tools);
    free((void *)policy->helpers);
    node_free(policy->document);
    free(policy);
}

const struct tool *policy_find_tool(const struct policy *policy, const char *name)
{
    return table_get(&policy->tools_by_name, name, strlen(name));
}

const char *policy_tool_name(const struct policy *policy, size_t index)
{
    return index < policy->tool_count ? policy->tools[index].name : NULL;
}

bool policy_hides_any(const struct policy *policy)
{
    return policy->hidden.count;
}

bool policy_hides(const struct policy *policy, const char *tool)
{
    return policy_hides_any(policy) &&
           (table_get(&policy->hidden, tool, strlen(tool)) || table_get(&policy->hidden, "*", 1));
}

const char *policy_tool_class(const struct policy *policy, const char *tool)
{
    const struct tool *listed = policy_find_tool(policy, tool);

    return listed ? listed->class : NULL;
}

const char *policy_tool_risk(const struct policy *policy, const char *tool)
{
    const struct tool *listed = policy_find_tool(policy, tool);

    return listed ? listed->risk : NULL;
}

bool policy_tool_is_serial(const struct policy *policy, const char *tool)
{
    const struct tool *listed = policy_find_tool(policy, tool);

    return listed && listed->serial;
}

struct resources policy_host_resources(const struct policy *policy)
{
    return policy->host;
}

struct resources policy_session_resources(const struct policy *policy)
{
    return policy->session;
}

void policy_loosen_by_tools(const struct policy *policy, struct resources *resources)
{
    struct resources defaults = resources_default_call();

    for (size_t i = 0; i < policy->tool_count; i++) {
        const struct resources *own = &policy->tools[i].resources;

        for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
            const struct resources *base = resources_has(resources, resource) ? resources : &defaults;

            if (resources_has(own, resource) && own->value[resource] > base->value[resource])
                resources_set(resources, resource, own->value[resource]);
        }
    }
}

struct resources policy_call_resources(const struct policy *policy, const char *tool)
{
    const struct tool *listed = policy_find_tool(policy, tool);
    struct resources resources = policy->call;

    if (listed)
        resources_overlay(&resources, &listed->resources);
    return resources;
}

const char *const *policy_helpers(const struct policy *policy)
{
    static const char *const none[] = {NULL};

    return policy->helpers ? policy->helpers : none;
}

uint32_t policy_resources_given(const struct policy *policy)
{
    uint32_t given = policy->session.given | policy->call.given;

    for (size_t i = 0; i < policy->tool_count; i++)
        given |= policy->tools[i].resources.given;
    return given;
}

bool policy_limits(const struct policy *policy, enum resource resource)
{
    bool limits = resources_limit(&policy->session, resource) || resources_limit(&policy->call, resource);

    for (size_t i = 0; i < policy->tool_count; i++)
        limits |= resources_limit(&policy->tools[i].resources, resource);
    return limits;
}
