/* Writes a ceiling as one user's gates get it. host_rules.h declares these functions. */
#include "base/text.h"
#include "policy/model.h"

/* Where an object lies in the policy. Some places have keys that no gate gets. */
enum place {
    PLACE_TOP,
    PLACE_RESOURCES,
    PLACE_TOOLS,
    PLACE_TOOL,
    PLACE_LIMITS, /* the resources of a call, a session or the host */
    PLACE_OTHER,
};

struct output {
    struct buffer *text;
    bool is_for_gate;
};

static enum place place_of_child(enum place parent, const char *key)
{
    if (parent == PLACE_TOP && key && text_equal(key, "resources"))
        return PLACE_RESOURCES;
    if (parent == PLACE_TOP && key && text_equal(key, "tools"))
        return PLACE_TOOLS;
    if (parent == PLACE_RESOURCES || (parent == PLACE_TOOL && key && text_equal(key, "resources")))
        return PLACE_LIMITS;
    return parent == PLACE_TOOLS ? PLACE_TOOL : PLACE_OTHER;
}

/* Whether it is a limit that the daemon alone applies, and that a gate of an older release would refuse. */
static bool is_too_new(const struct node *limit)
{
    return text_equal(limit->key, resource_name(RESOURCE_DISK_WRITES)) ||
           text_equal(limit->key, resource_name(RESOURCE_DISK_FREE)) ||
           text_equal(limit->key, resource_name(RESOURCE_MAX_WAIT)) || text_equal(limit->text, "wait");
}

static bool is_left_out(enum place place, const char *key)
{
    if (place == PLACE_RESOURCES)
        return text_equal(key, "user");
    /* An override is merged into the top level, with its `users`, `groups` and `namespaces`. */
    return place == PLACE_TOP &&
           (text_equal(key, "fence") || text_equal(key, "overrides") || text_equal(key, "users") ||
            text_equal(key, "groups") || text_equal(key, "namespaces"));
}

static void add_value(const struct node *base, const struct node *over, enum place place, struct output to);

/* Adds an item of a list, or a member of an object. */
static void add_child(const struct node *base, const struct node *over, enum place place, struct output to)
{
    struct buffer *out = to.text;

    if ((base->key && is_left_out(place, base->key)) ||
        (to.is_for_gate && place == PLACE_LIMITS && is_too_new(over ?: base)))
        return;
    if (!strchr("[{", out->data[out->length - 1]))
        buffer_add_text(out, ",");
    if (base->key) {
        json_add_string(out, base->key, strlen(base->key));
        buffer_add_text(out, ":");
    }
    add_value(base, over, place_of_child(place, base->key), to);
}

/* Objects are merged key by key, and a scalar of `over` replaces that of `base`. `over` may be NULL. */
static void add_value(const struct node *base, const struct node *over, enum place place, struct output to)
{
    const struct node *winner = over ?: base;
    struct buffer *out = to.text;

    if (winner->type == NODE_STRING) {
        json_add_string(out, winner->text, strlen(winner->text));
        return;
    }
    if (winner->text) {
        buffer_add_text(out, winner->text);
        return;
    }
    buffer_add_text(out, base->type == NODE_LIST ? "[" : "{");
    for (const struct node *child = base->first; child; child = child->next)
        add_child(child, over ? node_find(over, child->key) : NULL, place, to);
    for (const struct node *child = over ? over->first : NULL; child; child = child->next) {
        if (!node_find(base, child->key))
            add_child(child, NULL, place, to);
    }
    buffer_add_text(out, base->type == NODE_LIST ? "]" : "}");
}

bool policy_has_host_rules(const struct policy *policy)
{
    const struct node *resources = policy->document ? node_find(policy->document, "resources") : NULL;

    return policy->fence_rule_count || policy->override_count || (resources && node_find(resources, "user"));
}

static void write_policy(const struct policy *policy, int override, struct output to)
{
    add_value(policy->document, override == OVERRIDE_NONE ? NULL : policy->overrides[override].node,
              PLACE_TOP, to);
}

void policy_write_variant(const struct policy *policy, int override, struct buffer *out)
{
    write_policy(policy, override, (struct output){out, .is_for_gate = false});
}

void policy_write_for_gate(const struct policy *policy, int override, struct buffer *out)
{
    write_policy(policy, override, (struct output){out, .is_for_gate = true});
}

bool policy_differs_for_gate(const struct policy *policy)
{
    CLEANUP(buffer_release) struct buffer whole = {0};
    CLEANUP(buffer_release) struct buffer passed = {0};

    if (!policy->document || policy_has_host_rules(policy))
        return policy->document;
    policy_write_variant(policy, OVERRIDE_NONE, &whole);
    policy_write_for_gate(policy, OVERRIDE_NONE, &passed);
    return whole.length != passed.length;
}
