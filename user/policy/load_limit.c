/* A tool's `limits` and `rate_limit`. */
#include <errno.h>

#include "policy/loader.h"
#include "policy/units.h"
#include "util/text.h"

static int load_counter(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;

    if (node->type != NODE_STRING || !*node->text || strlen(node->text) > COUNTER_MAX_NAME)
        return loader_refuse(loader, node, "a short name");
    limit->charge.counter = node->text;
    return 0;
}

static int parse_max(const char *text, struct limit *limit)
{
    uint64_t max;

    if (units_parse_count(text, &max) < 0)
        return -EINVAL;
    limit->charge.max = (double)max;
    return 0;
}

static int load_max(struct loader *loader, const struct node *node, void *target)
{
    if (!node->text || parse_max(node->text, target) < 0)
        return loader_refuse(loader, node, "a whole number from 0 to 2147483647");
    return 0;
}

static int load_window(struct loader *loader, const struct node *node, void *target)
{
    struct limit *limit = target;

    if (!node->text || limit_parse_window(node->text, &limit->charge.window) < 0)
        return loader_refuse(loader, node,
                             "\"second\", \"minute\", \"hour\", \"day\" or a duration such as \"90s\"");
    return 0;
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

static const struct key limit_keys[] = {
    {"counter", .load = load_counter, .required = true},
    {"max", .load = load_max, .required = true},
    {"window", .load = load_window, .required = true},
    {"scope", .load = load_scope},
    {"on_deny", .load = load_on_deny},
    {"increment_from", .load = NULL},
    {"when", .load = NULL},
    {0},
};

static const struct key rate_limit_keys[] = {
    {"max", .load = load_max, .required = true},
    {"window", .load = load_window, .required = true},
    {"on_deny", .load = load_on_deny},
    {0},
};

/* NULL, with the error set, if the tool has no room for another. */
static struct limit *add_limit(struct loader *loader, const struct node *node, struct tool *tool,
                               enum scope scope)
{
    if (tool->limit_count == POLICY_MAX_CHARGES) {
        (void)loader_fail(loader, node->line, "a tool may have at most %d limits", POLICY_MAX_CHARGES);
        return NULL;
    }
    tool->limits = memory_resize(tool->limits, tool->limit_count + 1, sizeof(*tool->limits));
    tool->limits[tool->limit_count] = (struct limit){.charge = {.scope = scope, .amount = 1}};
    return &tool->limits[tool->limit_count++];
}

int load_limits(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;

    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list");
    for (const struct node *item = node->first; item; item = item->next) {
        struct limit *limit = add_limit(loader, item, tool, SCOPE_GRANT);

        if (!limit || loader_section(loader, item, limit_keys, limit) < 0)
            return -EINVAL;
        limit->rule = memory_format("tools.%s.limits.%s", tool->name, limit->charge.counter);
    }
    return 0;
}

static int parse_rate(const char *text, struct limit *limit)
{
    const char *slash = strchr(text, '/');

    if (!slash)
        return -EINVAL;

    CLEANUP(freep) char *max = memory_copy_n(text, (size_t)(slash - text));

    if (parse_max(max, limit) < 0)
        return -EINVAL;
    return limit_parse_window(slash + 1 + strspn(slash + 1, " "), &limit->charge.window);
}

int load_rate_limit(struct loader *loader, const struct node *node, void *target)
{
    struct tool *tool = target;
    struct limit *limit = add_limit(loader, node, tool, SCOPE_SESSION);

    if (!limit)
        return -EINVAL;
    limit->charge.counter = limit->rule = memory_format("tools.%s.rate_limit", tool->name);
    if (node->type == NODE_MAP)
        return loader_section(loader, node, rate_limit_keys, limit);
    if (!node->text || parse_rate(node->text, limit) < 0)
        return loader_refuse(loader, node, "like \"10/minute\" or {\"max\": 10, \"window\": 60}");
    return 0;
}
