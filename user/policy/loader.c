#include "policy/loader.h"

#include <errno.h>

#include "base/json/bytes.h"
#include "base/lookalike.h"
#include "base/text.h"
#include "policy/suggest.h"

int loader_refuse(struct loader *loader, const struct node *node, const char *wanted)
{
    CLEANUP(freep)
    char *subject = node->key ? memory_format("\"%.80s\"", node->key)
                              : memory_copy(node == loader->policy->document ? "a policy" : "each entry");
    const char *found = node->text ? node->text : node->type == NODE_LIST ? "a list" : "an object";
    const char *quote = node->type == NODE_STRING ? "\"" : "";

    return loader_fail(loader, node->line, "%s must be %s, not %s%.80s%s", subject, wanted, quote, found,
                       quote);
}

int loader_locate(struct loader *loader, unsigned line)
{
    return loader_fail(loader, line, "%s", loader->error->text);
}

int loader_unsupported(struct loader *loader, unsigned line, const char *word)
{
    return loader_fail(loader, line, "\"%s\" is not supported yet by this version of forkfence", word);
}

static int refuse_key(struct loader *loader, const struct node *member, const struct loader_key *keys)
{
    struct suggestion suggestion = {.word = member->key};
    bool is_resource = resource_find(member->key, loader->error) >= 0;

    for (const struct loader_key *key = keys; key->name; key++)
        suggestion_offer(&suggestion, key->name);
    if (is_resource)
        return loader_fail(loader, member->key_line,
                           "unknown key \"%s\" here; it belongs in resources.call, resources.session or a "
                           "tool's \"resources\"",
                           member->key);
    return loader_fail(loader, member->key_line, "unknown key \"%.80s\"; the nearest known key is \"%s\"",
                       member->key, suggestion.nearest);
}

int loader_section(struct loader *loader, const struct node *node, const struct loader_key *keys,
                   void *target)
{
    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object");
    for (const struct node *member = node->first; member; member = member->next) {
        const struct loader_key *key = keys;

        while (key->name && !text_equal(key->name, member->key))
            key++;
        if (!key->name)
            return refuse_key(loader, member, keys);
        if (!key->load)
            return loader_unsupported(loader, member->key_line, key->name);
        if (key->load(loader, member, target) < 0)
            return -EINVAL;
    }
    for (const struct loader_key *key = keys; key->name; key++)
        if (key->required && !node_find(node, key->name))
            return loader_fail(loader, node->line, "the key \"%s\" is missing", key->name);
    return 0;
}

int loader_string(struct loader *loader, const struct node *node, const char **text)
{
    if (node->type != NODE_STRING)
        return loader_refuse(loader, node, "a string");
    *text = node->text;
    return 0;
}

int loader_text(struct loader *loader, const struct node *node, void *target)
{
    (void)target;
    return node->type == NODE_STRING ? 0 : loader_refuse(loader, node, "a string");
}

int loader_later(struct loader *loader, const struct node *node, void *target)
{
    (void)loader, (void)node, (void)target;
    return 0;
}

int loader_check_spaces(struct loader *loader, const char *name, unsigned line)
{
    const char *end = name + strlen(name);
    const char *unseen = strstr(name, "\u00a0") ?: strstr(name, "\u200b");
    struct lookalike found;

    if (*name && (json_is_space(*name) || json_is_space(end[-1])))
        return loader_fail(loader, line, "\"%.80s\" has a space at one end", name);
    if (unseen && lookalike_at(unseen, end, &found))
        return loader_fail(loader, line, "\"%.80s\" has %s, so it would match nothing", name, found.name);
    return 0;
}

int loader_amount(struct loader *loader, const struct node *node, double *amount)
{
    struct json_fault fault;
    struct json value;

    if (!node->text || json_scan(node->text, strlen(node->text), 0, &value, &fault) < 0 ||
        json_number(value, amount) < 0 || *amount < 0 || *amount > LIMIT_LARGEST)
        return loader_refuse(loader, node, "a number from 0 to 1e15");
    return 0;
}

int loader_choice(struct loader *loader, const struct node *node, const char *const *words)
{
    CLEANUP(buffer_release) struct buffer wanted = {0};

    for (int i = 0; node->text && words[i]; i++)
        if (text_equal(node->text, words[i]))
            return i;
    for (int i = 0; words[i]; i++)
        buffer_add_format(&wanted, "%s\"%s\"", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return loader_refuse(loader, node, wanted.data);
}

int loader_resources(struct loader *loader, const struct node *node, enum resource_scope scope,
                     struct resources *resources)
{
    if (node->type != NODE_MAP)
        return loader_refuse(loader, node, "an object");
    for (const struct node *member = node->first; member; member = member->next) {
        int resource = resource_find(member->key, loader->error);
        uint64_t value;

        if (resource < 0 || resource_check_scope(resource, scope, loader->error) < 0)
            return loader_locate(loader, member->key_line);
        if (member->type != NODE_NUMBER && member->type != NODE_STRING)
            return loader_refuse(loader, member, "a number or a string");
        if (resource_parse(resource, member->text, &value, loader->error) < 0 ||
            resource_check_form(resource, value, scope, loader->error) < 0)
            return loader_locate(loader, member->line);
        /* A forgotten unit would end all that every fenced user runs. */
        if (scope == RESOURCE_SCOPE_USER && resource == RESOURCE_MEMORY && value < 1 << 20)
            return loader_refuse(loader, member, "at least 1MiB, with its unit, as in 16GiB");
        resources_set(resources, resource, value);
    }
    return 0;
}
