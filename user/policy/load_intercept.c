/* Loads `rules`, the form in which policies written for Intercept state them. Each becomes a rule on
 * arguments, one or more limits, both of those, or a rule that requires approval. */
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/loader.h"

#define STATE "state."

static const struct loader_key rule_keys[] = {
    {"name", .load = loader_text, .required = true},
    {"on_deny", .load = loader_text},
    {"action", .load = loader_text},
    {"approval_timeout", .load = loader_later},
    {"rate_limit", .load = loader_text},
    {"conditions", .load = loader_later},
    {"state", .load = loader_later},
    {0},
};

static const struct loader_key state_keys[] = {
    {"counter", .load = loader_text, .required = true},
    {"window", .load = loader_text, .required = true},
    {"increment", .load = loader_later},
    {"increment_from", .load = loader_text},
    {0},
};

enum action {
    ACTION_EVALUATE,
    ACTION_DENY,
    ACTION_REQUIRE_APPROVAL,
};

static const char *const actions[] = {
    [ACTION_EVALUATE] = "evaluate",
    [ACTION_DENY] = "deny",
    [ACTION_REQUIRE_APPROVAL] = "require_approval",
    NULL,
};

static const char *const calendar[] = {"second", "minute", "hour", "day", NULL};

struct rule_reading {
    struct loader *loader;
    struct tool *tool;
    const struct node *node;
    char *name; /* for the audit log */
};

static struct limit *add_limit(const struct rule_reading *reading, const struct node *node)
{
    struct limit *limit = loader_add_limit(reading->loader, node, reading->tool, SCOPE_GLOBAL);

    if (limit) {
        limit->rule = memory_copy(reading->name);
        limit->on_deny = node_text(reading->node, "on_deny");
        limit->charge.calendar = true;
    }
    return limit;
}

static int define_counter(const struct rule_reading *reading, struct limit *limit, const char *counter)
{
    const char *tool = reading->tool->name;

    limit->charge.counter = limit->defined = memory_format(STATE "%s.%s", tool ?: "_global", counter);
    limit->counted_tool = tool;
    if (!*counter || strlen(limit->defined) > COUNTER_MAX_NAME)
        return loader_fail(reading->loader, limit->line, "\"counter\" must be a short name");
    return 0;
}

static int load_rate(const struct rule_reading *reading, const struct node *node)
{
    struct limit *limit = add_limit(reading, node);

    if (!limit)
        return -EINVAL;
    if (limit_parse_rate(node->text, limit) < 0 || limit->charge.max < 1 ||
        !limit_window_name(limit->charge.window))
        return loader_refuse(reading->loader, node,
                             "like \"5/hour\": 1 or more per second, minute, hour or day");

    CLEANUP(freep) char *counter = memory_format("_rate_%s", limit_window_name(limit->charge.window));

    return define_counter(reading, limit, counter);
}

static int load_state(const struct rule_reading *reading, const struct node *node)
{
    struct loader *loader = reading->loader;
    const struct node *increment = node_find(node, "increment");
    const struct node *source = node_find(node, "increment_from");
    struct limit *limit = add_limit(reading, node);

    if (!limit || loader_section(loader, node, state_keys, NULL) < 0 ||
        loader_choice(loader, node_find(node, "window"), calendar) < 0 ||
        (increment && loader_amount(loader, increment, &limit->charge.amount) < 0) ||
        (source && loader_path(loader, source, &limit->amount_from) < 0))
        return -EINVAL;
    (void)limit_parse_window(node_text(node, "window"), &limit->charge.window);
    limit->charge.max = LIMIT_NO_MAX;
    return define_counter(reading, limit, node_text(node, "counter"));
}

/* The first bound on the rule's own counter goes into the limit that defines it. */
static int load_bound(const struct rule_reading *reading, const struct node *node)
{
    struct tool *tool = reading->tool;
    const char *counter = node_text(node, "path");
    const struct node *op = node_find(node, "op");
    struct limit *limit = node_find(reading->node, "state") ? &tool->limits[tool->limit_count - 1] : NULL;

    if (!text_equal(op->text, "lt") && !text_equal(op->text, "lte"))
        return loader_refuse(reading->loader, op, "\"lt\" or \"lte\" for a counter");
    if (!limit || limit->charge.max != LIMIT_NO_MAX || !text_equal(limit->charge.counter, counter)) {
        limit = add_limit(reading, node);
        if (!limit)
            return -EINVAL;
        limit->charge.counter = counter;
    }
    limit->charge.below = text_equal(op->text, "lt");
    return loader_amount(reading->loader, node_find(node, "value"), &limit->charge.max);
}

static struct rule *add_rule(const struct rule_reading *reading, enum rule_kind kind)
{
    struct rule *rule = LOADER_APPEND(reading->tool->rules, reading->tool->rule_count);

    *rule = (struct rule){kind, memory_copy(reading->name), .on_deny = node_text(reading->node, "on_deny")};
    return rule;
}

static bool reads_counter(const struct node *condition)
{
    return strncmp(node_text(condition, "path"), STATE, strlen(STATE)) == 0;
}

static int load_conditions(const struct rule_reading *reading, const struct node *node)
{
    struct rule *rule = NULL;
    int r = loader_check_list(reading->loader, node);

    for (const struct node *item = node->first; item && r == 0; item = item->next) {
        if (loader_check_condition(reading->loader, item) < 0)
            return -EINVAL;
        if (reads_counter(item)) {
            r = load_bound(reading, item);
        } else {
            rule = rule ?: add_rule(reading, RULE_REQUIRE);
            r = loader_add_condition(reading->loader, item, true, &rule->conditions);
        }
    }
    return r;
}

static int refuse_counting(struct loader *loader, const struct node *node)
{
    return loader_fail(loader, node->line,
                       "a rule with \"require_approval\" can test only arguments; put a counter or a "
                       "\"rate_limit\" in a rule of its own");
}

static int load_approval(const struct rule_reading *reading)
{
    struct loader *loader = reading->loader;
    const struct node *timeout = node_find(reading->node, "approval_timeout");
    const struct node *conditions = node_find(reading->node, "conditions");
    const struct node *counting = node_find(reading->node, "rate_limit") ?: node_find(reading->node, "state");
    struct rule *rule = add_rule(reading, RULE_APPROVAL);
    uint64_t milliseconds = 0;

    if (counting)
        return refuse_counting(loader, counting);
    if (timeout &&
        (!timeout->text || units_parse_duration(timeout->text, &milliseconds) < 0 || !milliseconds))
        return loader_refuse(loader, timeout, "a duration such as \"5m\"");
    rule->approval_timeout = (int64_t)milliseconds;
    if (conditions && loader_check_list(loader, conditions) < 0)
        return -EINVAL;
    for (const struct node *item = conditions ? conditions->first : NULL; item; item = item->next) {
        if (loader_check_condition(loader, item) < 0)
            return -EINVAL;
        if (reads_counter(item))
            return refuse_counting(loader, item);
        if (loader_add_condition(loader, item, true, &rule->conditions) < 0)
            return -EINVAL;
    }
    return 0;
}

static int load_rule(struct loader *loader, const struct node *node, struct tool *tool)
{
    const struct node *action = node_find(node, "action");
    const struct node *rate = node_find(node, "rate_limit");
    const struct node *conditions = node_find(node, "conditions");
    const struct node *state = node_find(node, "state");
    const struct node *timeout = node_find(node, "approval_timeout");

    if (loader_section(loader, node, rule_keys, NULL) < 0)
        return -EINVAL;
    if (!*node_text(node, "name") || strlen(node_text(node, "name")) > MAX_RULE_NAME)
        return loader_refuse(loader, node_find(node, "name"), "a short name");

    int choice = action ? loader_choice(loader, action, actions) : ACTION_EVALUATE;
    CLEANUP(freep) char *name = memory_format("%s.rules.%s", tool->section, node_text(node, "name"));
    struct rule_reading reading = {loader, tool, node, name};

    if (choice < 0)
        return -EINVAL;
    if (choice == ACTION_REQUIRE_APPROVAL)
        return load_approval(&reading);
    if (timeout)
        return loader_fail(loader, timeout->key_line,
                           "\"approval_timeout\" needs \"action\": \"require_approval\"");
    if ((choice == ACTION_DENY) + !!rate + !!conditions != 1 || (state && !conditions))
        return loader_fail(loader, node->line,
                           "a rule needs exactly one of \"action\": \"deny\", \"rate_limit\", or "
                           "\"conditions\" (perhaps with \"state\")");
    if (rate)
        return load_rate(&reading, rate);
    if (conditions)
        return state && load_state(&reading, state) < 0 ? -EINVAL : load_conditions(&reading, conditions);
    add_rule(&reading, RULE_DENY);
    return 0;
}

int load_rules(struct loader *loader, const struct node *node, void *target)
{
    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list, such as []");
    for (const struct node *item = node->first; item; item = item->next)
        if (load_rule(loader, item, target) < 0)
            return -EINVAL;
    return 0;
}

static int note_definition(struct loader *loader, struct limit *limit, struct table *definitions)
{
    const struct limit *earlier =
        limit->defined ? table_put(definitions, limit->defined, strlen(limit->defined), limit) : NULL;

    if (earlier)
        return loader_fail(loader, limit->line, "the counter %.200s is already defined on line %u",
                           limit->defined, earlier->line);
    return 0;
}

/* Links a condition on a counter to the rule that defines the counter. It takes that rule's increment too, so
 * that it tests the value after the increment. The call is still counted only once. */
static int link_bound(struct loader *loader, struct limit *limit, struct table *definitions)
{
    if (!limit->charge.calendar || limit->defined)
        return 0;

    const struct limit *definition =
        table_get(definitions, limit->charge.counter, strlen(limit->charge.counter));

    if (!definition)
        return loader_fail(loader, limit->line,
                           "no rule's \"state\" defines %.200s; a counter is read as state.TOOL.COUNTER, or "
                           "under \"*\" as state._global.COUNTER",
                           limit->charge.counter);
    limit->charge.window = definition->charge.window;
    limit->charge.amount = definition->charge.amount;
    limit->counted_tool = definition->counted_tool;
    return definition->amount_from.text
               ? path_parse(definition->amount_from.text, &limit->amount_from, loader->error)
               : 0;
}

static int visit_limits(struct loader *loader, int (*visit)(struct loader *, struct limit *, struct table *),
                        struct table *definitions)
{
    struct policy *policy = loader->policy;

    for (size_t i = 0; i <= policy->tool_count; i++) {
        struct tool *tool = i < policy->tool_count ? &policy->tools[i] : &policy->all;

        for (size_t j = 0; j < tool->limit_count; j++)
            if (visit(loader, &tool->limits[j], definitions) < 0)
                return -EINVAL;
    }
    return 0;
}

int loader_link_counters(struct loader *loader)
{
    struct table definitions = {0};
    int r =
        visit_limits(loader, note_definition, &definitions) ?: visit_limits(loader, link_bound, &definitions);

    table_release(&definitions, NULL);
    return r;
}
