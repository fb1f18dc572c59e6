/* The `sandboxes` section. */
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/loader.h"

static int load_tool(struct loader *loader, const struct node *node, void *target)
{
    struct sandbox_step *step = target;

    if (node->type != NODE_STRING || !*node->text || strchr(node->text, '*'))
        return loader_refuse(loader, node, "one tool's exact name");
    step->tool = node->text;
    return 0;
}

static int load_args(struct loader *loader, const struct node *node, void *target)
{
    struct sandbox_step *step = target;

    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object");
    for (const struct node *fixed = node->first; fixed; fixed = fixed->next) {
        if (!fixed->text || fixed->type == NODE_NULL)
            return loader_refuse(loader, fixed, "a string, a number, true or false");
    }
    step->args = node;
    return 0;
}

static int load_id(struct loader *loader, const struct node *node, struct sandbox_step *step,
                   const char *root)
{
    CLEANUP(freep) char *wanted = memory_format("a path like \"%ssandbox_id\"", root);

    if (node->type != NODE_STRING || strncmp(node->text, root, strlen(root)) != 0)
        return loader_refuse(loader, node, wanted);
    step->id_text = node->text;
    step->id_path = memory_format("args.%s", node->text + strlen(root));
    return path_parse(step->id_path, &step->id, loader->error) < 0 ? loader_refuse(loader, node, wanted) : 0;
}

static int load_result_id(struct loader *loader, const struct node *node, void *target)
{
    return load_id(loader, node, target, "result.");
}

static int load_argument_id(struct loader *loader, const struct node *node, void *target)
{
    return load_id(loader, node, target, "args.");
}

static int load_regex(struct loader *loader, const struct node *node, struct regex **regex)
{
    if (node->type != NODE_STRING || !*node->text)
        return loader_refuse(loader, node, "a regular expression");
    return regex_compile(node->text, regex, loader->error) < 0 ? loader_locate(loader, node->line) : 0;
}

static int load_id_pattern(struct loader *loader, const struct node *node, void *target)
{
    return load_regex(loader, node, &((struct sandbox_step *)target)->id_pattern);
}

static int load_one_create(struct loader *loader, const struct node *node, struct sandbox_kind *kind)
{
    static const struct loader_key keys[] = {
        {"tool", .load = load_tool, .required = true},
        {"args", .load = load_args},
        {"id", .load = load_result_id},
        {"id_pattern", .load = load_id_pattern},
        {0},
    };
    struct sandbox_step *step = LOADER_APPEND(kind->creates, kind->create_count);

    if (loader_section(loader, node, keys, step) < 0)
        return -EINVAL;
    if (!step->id_text && !step->id_pattern)
        return loader_fail(loader, node->line, "\"create\" needs \"id\" or \"id_pattern\"");
    return 0;
}

static int load_create(struct loader *loader, const struct node *node, void *target)
{
    if (node->type != NODE_LIST || !node->first)
        return load_one_create(loader, node, target);
    for (const struct node *item = node->first; item; item = item->next) {
        if (load_one_create(loader, item, target) < 0)
            return -EINVAL;
    }
    return 0;
}

static int load_destroy(struct loader *loader, const struct node *node, void *target)
{
    static const struct loader_key keys[] = {
        {"tool", .load = load_tool, .required = true},
        {"args", .load = load_args},
        {"id", .load = load_argument_id, .required = true},
        {0},
    };
    struct sandbox_step *step = &((struct sandbox_kind *)target)->destroy;

    if (loader_section(loader, node, keys, step) < 0)
        return -EINVAL;

    const char *names = strchr(step->id_text, '.') + 1;
    CLEANUP(freep) char *first = memory_copy_n(names, strcspn(names, "."));

    if (step->args && node_find(step->args, first))
        return loader_fail(loader, step->args->line, "\"args\" cannot fix \"%.80s\", which holds the id",
                           first);
    return 0;
}

static int load_max_live(struct loader *loader, const struct node *node, void *target)
{
    uint64_t count;

    if (!node->text || units_parse_count(node->text, &count) < 0)
        return loader_refuse(loader, node, "a whole number");
    ((struct sandbox_kind *)target)->max_live = (int64_t)count;
    return 0;
}

static int load_ttl(struct loader *loader, const struct node *node, void *target)
{
    uint64_t duration;

    if (!node->text || units_parse_duration(node->text, &duration) < 0 || !duration)
        return loader_refuse(loader, node, "a duration above zero, such as \"1h\"");
    ((struct sandbox_kind *)target)->ttl = (int64_t)duration;
    return 0;
}

static int load_on_session_end(struct loader *loader, const struct node *node, void *target)
{
    int choice = loader_choice(loader, node, (const char *const[]){"keep", "destroy", NULL});

    ((struct sandbox_kind *)target)->ends_with_session = choice == 1;
    return choice;
}

static int load_gone_if(struct loader *loader, const struct node *node, void *target)
{
    struct sandbox_kind *kind = target;

    kind->gone_text = node->text;
    return load_regex(loader, node, &kind->gone_if);
}

static int load_kind(struct loader *loader, const struct node *node, struct sandbox_kind *kind)
{
    static const struct loader_key keys[] = {
        {"create", .load = load_create, .required = true},
        {"destroy", .load = load_destroy},
        {"max_live", .load = load_max_live},
        {"ttl", .load = load_ttl},
        {"on_session_end", .load = load_on_session_end},
        {"gone_if", .load = load_gone_if},
        {0},
    };

    *kind = (struct sandbox_kind){.name = node->key, .max_live = -1};
    if (!*node->key || strlen(node->key) > SANDBOX_MAX_NAME)
        return loader_fail(loader, node->key_line, "a kind of sandbox needs a name of 1 to %d bytes",
                           SANDBOX_MAX_NAME);
    if (loader_section(loader, node, keys, kind) < 0)
        return -EINVAL;
    if (!kind->destroy.tool && (kind->ttl || kind->ends_with_session || kind->gone_if))
        return loader_fail(loader, node->key_line,
                           "\"ttl\", \"gone_if\" and \"on_session_end\": \"destroy\" need \"destroy\"");
    return 0;
}

int load_sandboxes(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object");
    for (const struct node *member = node->first; member; member = member->next) {
        if (policy->sandbox_count == SANDBOX_MAX_KINDS)
            return loader_fail(loader, member->key_line, "a policy may have at most %d kinds of sandbox",
                               SANDBOX_MAX_KINDS);
        if (load_kind(loader, member, LOADER_APPEND(policy->sandboxes, policy->sandbox_count)) < 0)
            return -EINVAL;
    }
    return 0;
}
