/* A tool's `limits` and `rate_limit`. */
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/loader.h"

static int load_counter(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;

    if (node->type != NODE_STRING || !*node->text || strlen(node->text) > COUNTER_MAX_NAME)
        return loader_refuse(loader, node, "a short name");
    limit->charge.counter = node->text;
    return 0;
}

static int load_max(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;
    uint64_t max;

    if (limit->amount_from.text)
        return loader_amount(loader, node, &limit->charge.max);
    if (!node->text || units_parse_count(node->text, &max) < 0)
        return loader_refuse(loader, node, "a whole number from 0 to 2147483647");
    limit->charge.max = (double)max;
    return 0;
}

static int load_when(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;

    return loader_conditions(loader, node, &limit->when);
}

int loader_window(struct loader *loader, const struct node *node, int64_t *window)
{
    if (!node->text || limit_parse_window(node->text, window) < 0)
        return loader_refuse(loader, node,
                             "\"second\", \"minute\", \"hour\", \"day\" or a duration such as \"90s\"");
    return 0;
}

static int load_window(struct loader *loader, const struct node *node, void *target)
{
    return loader_window(loader, node, &((struct limit *)target)->charge.window);
}

static int load_scope(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;

    if (scope_parse(node->text, &limit->charge.scope) < 0)
        return loader_refuse(loader, node, "\"session\", \"grant\" or \"global\"");
    return 0;
}

static int load_on_deny(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;

    return loader_string(loader, node, &limit->on_deny);
}

static const struct loader_key limit_keys[] = {
    {"counter", .load = load_counter, .required = true},
    {"max", .load = load_max, .required = true},
    {"window", .load = load_window, .required = true},
    {"scope", .load = load_scope},
    {"on_deny", .load = load_on_deny},
    {"increment_from", .load = loader_later},
    {"when", .load = load_when},
    {0},
};

static const struct loader_key rate_limit_keys[] = {
    {"max", .load = load_max, .required = true},
    {"window", .load = load_window, .required = true},
    {"on_deny", .load = load_on_deny},
    {0},
};

static int refuse_count(struct loader *loader, unsigned line)
{
    return loader_fail(loader, line, "a tool may have at most %d limits, with those for all tools",
                       POLICY_MAX_CHARGES);
}

struct limit *loader_add_limit(struct loader *loader, const struct node *node, struct tool *tool,
                               enum scope scope)
{
    if (tool->limit_count == POLICY_MAX_CHARGES) {
        (void)refuse_count(loader, node->line);
        return NULL;
    }

    struct limit *limit = LOADER_APPEND(tool->limits, tool->limit_count);

    *limit = (struct limit){.charge = {.scope = scope, .amount = 1}, .line = node->line};
    return limit;
}

int loader_count_limits(struct loader *loader)
{
    const struct policy *policy = loader->policy;
    size_t room = POLICY_MAX_CHARGES - policy->all.limit_count;

    for (size_t i = 0; i < policy->tool_count; i++)
        if (policy->tools[i].limit_count > room)
            return refuse_count(loader, policy->tools[i].limits[room].line);
    return 0;
}

/* `lowest` has the charge with the smallest `max` that has been seen for each counter. */
static void compare_limits(struct tool *tool, struct table *lowest)
{
    for (size_t i = 0; i < tool->limit_count; i++) {
        struct charge *charge = &tool->limits[i].charge;
        CLEANUP(freep)
        char *key = memory_format("%d %lld %s", charge->scope, (long long)charge->window, charge->counter);
        const struct charge *other = table_get(lowest, key, strlen(key));

        charge->has_lower_max = other && other->max < charge->max;
        if (!charge->has_lower_max)
            table_put(lowest, key, strlen(key), charge);
    }
}

/* After the first pass, the smallest of each counter is known. */
void loader_compare_limits(struct loader *loader)
{
    struct policy *policy = loader->policy;
    struct table lowest = {0};

    for (int pass = 0; pass < 2; pass++) {
        compare_limits(&policy->all, &lowest);
        for (size_t i = 0; i < policy->tool_count; i++)
            compare_limits(&policy->tools[i], &lowest);
    }
    table_release(&lowest, NULL);
}

int load_limits(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list");
    for (const struct node *item = node->first; item; item = item->next) {
        struct limit *limit = loader_add_limit(loader, item, tool, SCOPE_GRANT);
        const struct node *source = node_find(item, "increment_from");

        if (!limit || (source && loader_path(loader, source, &limit->amount_from) < 0) ||
            loader_section(loader, item, limit_keys, limit) < 0)
            return -EINVAL;
        limit->rule = memory_format("%s.limits.%s", tool->section, limit->charge.counter);
    }
    return 0;
}

int load_rate_limit(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;
    struct limit *limit = loader_add_limit(loader, node, tool, SCOPE_SESSION);

    if (!limit)
        return -EINVAL;
    limit->charge.counter = limit->rule = memory_format("%s.rate_limit", tool->section);
    if (node->type == NODE_MAP)
        return loader_section(loader, node, rate_limit_keys, limit);
    if (!node->text || limit_parse_rate(node->text, limit) < 0)
        return loader_refuse(loader, node, "like \"10/minute\" or {\"max\": 10, \"window\": 60}");
    return 0;
}
