/* Conditions, and a tool's `require` and `deny_if`. */
#include <errno.h>

#include "policy/loader.h"

static const struct loader_key condition_keys[] = {
    {"path", .load = loader_text, .required = true},
    {"op", .load = loader_text, .required = true},
    {"value", .load = loader_later, .required = true},
    {0},
};

/* An entry of `require` or `deny_if` is a condition with a remark, or a group. */
static const struct loader_key entry_keys[] = {
    {"path", .load = loader_text, .required = true},
    {"op", .load = loader_text, .required = true},
    {"value", .load = loader_later, .required = true},
    {"on_deny", .load = loader_text},
    {0},
};

static const struct loader_key group_keys[] = {
    {"conditions", .load = loader_later, .required = true},
    {"on_deny", .load = loader_text},
    {0},
};

int loader_path(struct loader *loader, const struct node *node, struct argument_path *path)
{
    if (loader_text(loader, node, NULL) < 0 || loader_check_spaces(loader, node->text, node->line) < 0)
        return -EINVAL;
    return path_parse(node->text, path, loader->error) < 0 ? loader_locate(loader, node->line) : 0;
}

int loader_check_condition(struct loader *loader, const struct node *node)
{
    return loader_section(loader, node, condition_keys, NULL);
}

int loader_add_condition(struct loader *loader, const struct node *node, bool loose,
                         struct conditions *conditions)
{
    const struct node *op = node_find(node, "op");
    struct condition *condition = LOADER_APPEND(conditions->items, conditions->count);

    condition->value = node_find(node, "value");
    condition->loose = loose;
    if (loader_path(loader, node_find(node, "path"), &condition->path) < 0)
        return -EINVAL;

    int r = condition_prepare(condition, op->text, loader->error);

    return r < 0 ? loader_locate(loader, r == -ENOENT ? op->line : condition->value->line) : 0;
}

int loader_check_list(struct loader *loader, const struct node *node)
{
    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list of conditions");
    return node->first ? 0
                       : loader_fail(loader, node->line, "\"%s\" needs at least one condition", node->key);
}

int loader_conditions(struct loader *loader, const struct node *node, struct conditions *conditions)
{
    if (loader_check_list(loader, node) < 0)
        return -EINVAL;
    for (const struct node *item = node->first; item; item = item->next)
        if (loader_check_condition(loader, item) < 0 ||
            loader_add_condition(loader, item, false, conditions) < 0)
            return -EINVAL;
    return 0;
}

static int load_entry(struct loader *loader, const struct node *node, struct rule *rule)
{
    const struct node *group = node_find(node, "conditions");

    if (loader_section(loader, node, group ? group_keys : entry_keys, NULL) < 0)
        return -EINVAL;
    rule->on_deny = node_text(node, "on_deny");
    return group ? loader_conditions(loader, group, &rule->conditions)
                 : loader_add_condition(loader, node, false, &rule->conditions);
}

static int load_entries(struct loader *loader, const struct node *node, struct tool *tool,
                        enum rule_kind kind)
{
    size_t index = 0;

    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list of conditions");
    for (const struct node *item = node->first; item; item = item->next) {
        struct rule *rule = LOADER_APPEND(tool->rules, tool->rule_count);

        rule->kind = kind;
        rule->name = memory_format("%s.%s.%zu", tool->section, node->key, index++);
        if (load_entry(loader, item, rule) < 0)
            return -EINVAL;
    }
    return 0;
}

int load_require(struct loader *loader, const struct node *node, void *target)
{
    return load_entries(loader, node, target, RULE_REQUIRE);
}

int load_deny_if(struct loader *loader, const struct node *node, void *target)
{
    return load_entries(loader, node, target, RULE_DENY_IF);
}
