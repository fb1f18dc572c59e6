/* The top level of a policy file. */
#include <errno.h>

#include "base/regex.h"
#include "base/text.h"
#include "policy/loader.h"

static int load_version(struct loader *loader, const struct node *node, void *target)
{
    (void)target;
    if (!node->text || (!text_equal(node->text, "1") && !text_equal(node->text, "1.0")))
        return loader_refuse(loader, node, "\"1\"");
    return 0;
}

static int load_description(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    return loader_string(loader, node, &policy->description);
}

static int load_default(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;
    int choice = loader_choice(loader, node, (const char *const[]){"allow", "deny", NULL});

    policy->deny_unlisted = choice == 1;
    return choice;
}

static int load_hide(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list of tools' names");
    for (struct node *item = node->first; item; item = item->next) {
        if (item->type != NODE_STRING)
            return loader_refuse(loader, item, "a tool's name");
        if (loader_tool_name(loader, item->text, item->line) < 0)
            return -EINVAL;
        table_put(&policy->hidden, item->text, strlen(item->text), item);
    }
    return 0;
}

static int load_call(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_CALL, &policy->call);
}

static int load_session(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_SESSION, &policy->session);
}

static int load_user(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_USER, &policy->user);
}

static int load_host(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    return loader_resources(loader, node, RESOURCE_SCOPE_HOST, &policy->host);
}

static int load_resources(struct loader *loader, const struct node *node, void *target)
{
    static const struct loader_key keys[] = {
        {"call", .load = load_call},
        {"session", .load = load_session},
        {"user", .load = load_user},
        {"host", .load = load_host},
        {0},
    };

    return loader_section(loader, node, keys, target);
}

static int load_helpers(struct loader *loader, const struct node *node, void *target)
{
    struct policy *policy = target;

    if (node->type != NODE_LIST)
        return loader_refuse(loader, node, "a list of regular expressions");

    const char **pattern = policy->helpers = memory_new(node_count(node) + 1, sizeof(*pattern));

    for (const struct node *item = node->first; item; item = item->next, pattern++) {
        struct regex *regex;

        if (loader_string(loader, item, pattern) < 0)
            return -EINVAL;
        if (!*item->text)
            return loader_fail(loader, item->line,
                               "an empty helper would free every job from its call's limits");
        if (regex_compile(item->text, &regex, loader->error) < 0)
            return loader_locate(loader, item->line);
        regex_free(regex);
    }
    return 0;
}

static const struct loader_key policy_keys[] = {
    {"$schema", .load = loader_text},
    {"version", .load = load_version},
    {"description", .load = load_description},
    {"default", .load = load_default},
    {"tools", .load = load_tools},
    {"resources", .load = load_resources},
    {"helpers", .load = load_helpers},
    {"hide", .load = load_hide},
    {"all_tools", .load = load_all_tools},
    {"sandboxes", .load = load_sandboxes},
    {"fence", .load = load_fence},
    {"overrides", .load = load_overrides},
    {0},
};

static int refuse_size(const char *name, struct error *error)
{
    return error_set(error, -EFBIG, "%s: a policy may be at most %d MiB", name, POLICY_MAX_SIZE >> 20);
}

static int refuse_approvals(struct loader *loader, const struct node *root)
{
    const struct node *block = node_find(root, "approvals");

    if (!block)
        return 0;
    return loader_fail(loader, block->key_line,
                       "forkfence has no \"approvals\" section; give each rule its \"approval_timeout\", and "
                       "use --notify COMMAND in place of a webhook");
}

static int parse(struct document *document, struct policy **policy)
{
    CLEANUP(policy_freep) struct policy *loaded = policy_new();
    struct loader loader = {document->name, document->error, loaded};

    if (document->length > POLICY_MAX_SIZE)
        return refuse_size(document->name, document->error);
    if (document_parse(document, &loaded->document) < 0 || refuse_approvals(&loader, loaded->document) < 0 ||
        loader_section(&loader, loaded->document, policy_keys, loaded) < 0 ||
        loader_count_limits(&loader) < 0 || loader_link_counters(&loader) < 0)
        return -EINVAL;
    loader_compare_limits(&loader);
    *policy = TAKE(loaded);
    return 0;
}

int policy_parse(const char *name, const char *text, size_t length, struct policy **policy,
                 struct error *error)
{
    struct document document = {.name = name, .text = text, .length = length, .error = error};
    int result = parse(&document, policy);

    buffer_release(&document.warnings);
    return result;
}

int policy_load_text(const char *path, struct buffer *text, struct policy **policy, struct error *error)
{
    int result = buffer_read_file(text, path, POLICY_MAX_SIZE);

    if (result == -EFBIG)
        return refuse_size(path, error);
    if (result < 0)
        return error_set(error, result, "%s: cannot read the policy: %s", path, strerror(-result));

    struct document document = {
        .name = path, .text = buffer_text(text), .length = text->length, .error = error};

    result = parse(&document, policy);
    for (char *rest = document.warnings.data; rest && *rest;)
        log_notice("%s", strsep(&rest, "\n"));
    buffer_release(&document.warnings);
    return result;
}

int policy_load(const char *path, struct policy **policy, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    return policy_load_text(path, &text, policy, error);
}
