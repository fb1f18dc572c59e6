/* The `fence` and `overrides` sections. */
#include <errno.h>

#include "base/proc/accounts.h"
#include "base/proc/pod.h"
#include "base/text.h"
#include "policy/loader.h"

#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum {
    MAX_NAME_BYTES = 255,
};

static const char **no_names(void)
{
    return memory_new(1, sizeof(const char *));
}

static int check_name(struct loader *loader, const struct node *node, const char *wanted)
{
    bool is_number = node->text && account_is_number(node->text);

    if (!node->text || (node->type != NODE_STRING && !is_number))
        return loader_refuse(loader, node, wanted);
    if (!*node->text || strlen(node->text) > MAX_NAME_BYTES)
        return loader_fail(loader, node->line, "a name must have 1 to %d bytes", MAX_NAME_BYTES);
    if (is_number && strtoull(node->text, NULL, 10) >= (id_t)-1)
        return loader_fail(loader, node->line, "%.80s is too large for the number of a user or a group",
                           node->text);
    if (strchr(node->text, ','))
        return loader_fail(loader, node->line, "\"%.80s\" has a comma; write several names as a list: [a, b]",
                           node->text);
    return loader_check_spaces(loader, node->text, node->line);
}

/* Replaces `names` with one name, or with a list of them. */
static int load_names(struct loader *loader, const struct node *node, const char *wanted,
                      const char *const **names)
{
    bool is_list = node->type == NODE_LIST;
    size_t count = is_list ? node_count(node) : 1;

    if (!count || count > SELECTOR_MAX_NAMES)
        return loader_fail(loader, node->line, "\"%s\" must list 1 to %d names, and it has %zu", node->key,
                           SELECTOR_MAX_NAMES, count);

    const char **loaded = memory_new(count + 1, sizeof(*loaded));
    const struct node *item = is_list ? node->first : node;

    free((void *)*names);
    *names = loaded;
    for (size_t i = 0; i < count; i++, item = item->next) {
        if (check_name(loader, item, wanted) < 0)
            return -EINVAL;
        loaded[i] = item->text;
    }
    return 0;
}

static int load_selector(struct loader *loader, const struct node *entry, struct user_selector *selector)
{
    const struct node *users = node_find(entry, "users");
    const struct node *groups = node_find(entry, "groups");

    *selector = (struct user_selector){no_names(), no_names(), no_names(), entry->line};
    if (users && load_names(loader, users, "a user's name or number", &selector->users) < 0)
        return -EINVAL;
    return groups ? load_names(loader, groups, "a group's name or number", &selector->groups) : 0;
}

static int load_namespaces(struct loader *loader, const struct node *node, struct user_selector *selector)
{
    if (load_names(loader, node, "a namespace's name", &selector->namespaces) < 0)
        return -EINVAL;
    for (const char *const *name = selector->namespaces; *name; name++) {
        if (!pod_is_namespace_name(*name))
            return loader_fail(
                loader, node->line,
                "\"%.80s\" cannot be a namespace's name, which has at most %d lower-case letters, "
                "digits and dashes, and no wildcard",
                *name, POD_LONGEST_LABEL);
    }
    return 0;
}

static int load_rule_namespaces(struct loader *loader, const struct node *node, void *target)
{
    return load_namespaces(loader, node, &((struct fence_rule *)target)->who);
}

static int load_labels(struct loader *loader, const struct node *node, void *target)
{
    struct fence_rule *rule = target;

    if (node->type != NODE_MAP || !node->first)
        return loader_refuse(loader, node, "an object with a key for each label");
    for (const struct node *label = node->first; label; label = label->next) {
        /* Helm reads `on` and `yes` as true, which would then select no pod. */
        if (label->type == NODE_BOOLEAN)
            return loader_fail(loader, label->line,
                               "put the value of the label \"%.80s\" in quotes, as in \"on\"", label->key);
        if (!label->text || label->type == NODE_NULL)
            return loader_refuse(loader, label, "the label's value");
        if (!*label->key || label->key[strspn(label->key, LABEL_CHARACTERS "/")] ||
            label->text[strspn(label->text, LABEL_CHARACTERS)])
            return loader_fail(loader, label->line,
                               "no pod can have the label \"%.80s: %.80s\": a label has only letters, digits "
                               "and \"-_.\", and its key may have a slash",
                               label->key, label->text);
        *LOADER_APPEND(rule->labels, rule->label_count) = (struct pod_label){label->key, label->text};
    }
    return 0;
}

static int load_pods(struct loader *loader, const struct node *entry, struct fence_rule *rule)
{
    static const struct loader_key keys[] = {
        {"labels", .load = load_labels}, {"namespaces", .load = load_rule_namespaces}, {0}};
    const struct node *pods = node_find(entry, "pods");

    if (entry->first->next)
        return loader_fail(loader, entry->line, "a rule with \"pods\" takes no other key");
    rule->is_for_pods = rule->as_server = true;
    if (loader_section(loader, pods, keys, rule) < 0)
        return -EINVAL;
    return pods->first ? 0 : loader_fail(loader, pods->line, "\"pods\" needs \"labels\" or \"namespaces\"");
}

static int load_agents(struct loader *loader, const struct node *node, void *target)
{
    struct fence_rule *rule = target;

    rule->all_agents = node->type == NODE_STRING && text_equal(node->text, "all");
    if (rule->all_agents)
        return 0;
    if (load_names(loader, node, "\"all\" or the name of a profile", &rule->agents) < 0)
        return -EINVAL;
    for (const char *const *name = rule->agents; *name; name++) {
        if (text_equal(*name, "all"))
            return loader_fail(loader, node->line, "\"all\" cannot be part of a list; write agents: all");
    }
    return 0;
}

/* The probe compares a rule with the path as the kernel gives it, which has none of these components. */
static bool is_plain_path(const char *path)
{
    CLEANUP(freep) char *closed = memory_format("%s/", path);

    return !strstr(path, "//") && !strstr(closed, "/./") && !strstr(closed, "/../");
}

static int load_program(struct loader *loader, const struct node *node, void *target)
{
    struct fence_rule *rule = target;

    if (node->type != NODE_STRING || *node->text != '/')
        return loader_refuse(loader, node, "an absolute path, or a directory with a final slash");
    if (text_equal(node->text, "/"))
        return loader_fail(loader, node->line,
                           "\"/\" would match every program; to fence all that someone runs, write a rule "
                           "with only \"users\" or \"groups\"");
    if (strlen(node->text) > FENCE_MAX_PROGRAM_BYTES)
        return loader_fail(loader, node->line, "a program's path may have at most %d bytes",
                           FENCE_MAX_PROGRAM_BYTES);
    if (!is_plain_path(node->text))
        return loader_refuse(loader, node, "a path with no \".\", \"..\" or doubled slash in it");
    if (strpbrk(node->text, "*?"))
        return loader_fail(
            loader, node->line,
            "a program's path has no wildcards; a directory with a final slash names all below it");
    if (strstr(strrchr(node->text, '/'), " -"))
        return loader_fail(loader, node->line, "\"program\" is only a path, and takes no arguments");
    rule->program = node->text;
    return loader_check_spaces(loader, node->text, node->line);
}

static int load_as(struct loader *loader, const struct node *node, void *target)
{
    struct fence_rule *rule = target;
    int choice = loader_choice(loader, node, (const char *const[]){"agent", "server", NULL});

    rule->as_server = choice == 1;
    return choice;
}

static int load_fence_rule(struct loader *loader, const struct node *node, struct fence_rule *rule)
{
    static const struct loader_key keys[] = {
        {"agents", .load = load_agents},
        {"program", .load = load_program},
        {"as", .load = load_as},
        {"users", .load = loader_later},
        {"groups", .load = loader_later},
        {"pods", .load = loader_later},
        {0},
    };

    rule->agents = no_names();
    rule->line = (int)node->line;
    if (loader_section(loader, node, keys, rule) < 0 || load_selector(loader, node, &rule->who) < 0)
        return -EINVAL;
    if (node_find(node, "pods"))
        return load_pods(loader, node, rule);
    if (rule->program && node_find(node, "agents"))
        return loader_fail(loader, node->line,
                           "a rule takes \"agents\" or \"program\", not both; write two rules");
    if (!rule->program && node_find(node, "as"))
        return loader_fail(loader, node_find(node, "as")->key_line, "\"as\" goes only with \"program\"");
    if (!node->first)
        return loader_fail(loader, node->line,
                           "a rule needs \"agents\", \"program\", \"users\", \"groups\" or \"pods\"");
    return 0;
}

static int check_entries(struct loader *loader, const struct node *node, size_t most)
{
    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list");
    if (!node->first)
        return loader_fail(loader, node->line, "\"%s\" is an empty list; add an entry, or remove the key",
                           node->key);
    if (node_count(node) > most)
        return loader_fail(loader, node->key_line, "\"%s\" may have at most %zu entries", node->key, most);
    return 0;
}

int load_fence(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;
    size_t narrowed = 0;

    if (check_entries(loader, node, FENCE_MAX_RULES) < 0)
        return -EINVAL;
    for (const struct node *item = node->first; item; item = item->next) {
        struct fence_rule *rule = LOADER_APPEND(policy->fence_rules, policy->fence_rule_count);

        if (load_fence_rule(loader, item, rule) < 0)
            return -EINVAL;
        narrowed += fence_rule_names_programs(rule) && !user_selector_is_empty(&rule->who);
        if (narrowed > FENCE_MAX_NARROWED_RULES)
            return loader_fail(loader, item->line,
                               "at most %d rules may have \"users\" or \"groups\" beside \"agents\" or "
                               "\"program\"",
                               FENCE_MAX_NARROWED_RULES);
    }
    return 0;
}

static int load_call(struct loader *loader, const struct node *node, void *target)
{
    struct override *override = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_CALL, &override->call);
}

static int load_session(struct loader *loader, const struct node *node, void *target)
{
    struct override *override = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_SESSION, &override->session);
}

static int load_user(struct loader *loader, const struct node *node, void *target)
{
    struct override *override = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_USER, &override->user);
}

static int refuse_host(struct loader *loader, const struct node *node, void *target)
{
    (void)target;
    return loader_fail(loader, node->key_line,
                       "resources.host holds for everyone, so an override cannot have it; for one user's "
                       "total, write \"user\"");
}

static int load_resources(struct loader *loader, const struct node *node, void *target)
{
    static const struct loader_key keys[] = {
        {"call", .load = load_call},
        {"session", .load = load_session},
        {"user", .load = load_user},
        {"host", .load = refuse_host},
        {0},
    };

    return loader_section(loader, node, keys, target);
}

static int load_tool_resources(struct loader *loader, const struct node *node, void *target)
{
    struct tool_override *tool = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_CALL, &tool->resources);
}

static int load_override_tools(struct loader *loader, const struct node *node, void *target)
{
    static const struct loader_key keys[] = {{"resources", .load = load_tool_resources, .required = true},
                                             {0}};
    const struct node *listed = node_find(loader->policy->document, "tools");
    struct override *override = target;

    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object with a key for each tool");
    for (const struct node *member = node->first; member; member = member->next) {
        struct tool_override *tool = LOADER_APPEND(override->tools, override->tool_count);

        /* Otherwise the override would list the tool, and so allow it under `default: deny`. */
        if (!listed || !node_find(listed, member->key) || text_equal(member->key, "*"))
            return loader_fail(loader, member->key_line,
                               "an override can change only a tool that \"tools\" lists by its name, and "
                               "\"%.80s\" is not one",
                               member->key);
        tool->name = member->key;
        if (loader_section(loader, member, keys, tool) < 0)
            return -EINVAL;
    }
    return 0;
}

int load_overrides(struct loader *loader, const struct node *node, void *target)
{
    static const struct loader_key keys[] = {
        {"users", .load = loader_later},        {"groups", .load = loader_later},
        {"namespaces", .load = loader_later},   {"resources", .load = load_resources},
        {"tools", .load = load_override_tools}, {0},
    };
    struct policy *policy = target;

    if (check_entries(loader, node, POLICY_MAX_OVERRIDES) < 0)
        return -EINVAL;
    for (const struct node *item = node->first; item; item = item->next) {
        struct override *override = LOADER_APPEND(policy->overrides, policy->override_count);

        override->node = item;
        if (loader_section(loader, item, keys, override) < 0 ||
            load_selector(loader, item, &override->who) < 0)
            return -EINVAL;
        if (node_find(item, "namespaces") &&
            load_namespaces(loader, node_find(item, "namespaces"), &override->who) < 0)
            return -EINVAL;
        if (user_selector_is_empty(&override->who))
            return loader_fail(loader, item->line,
                               "an override needs \"users\", \"groups\" or \"namespaces\"");
        if (!node_find(item, "resources") && !node_find(item, "tools"))
            return loader_fail(loader, item->line, "an override needs \"resources\" or \"tools\"");
    }
    return 0;
}
