#include "policy/host_rules.h"

#include <errno.h>

#include "base/proc/accounts.h"
#include "base/proc/pod.h"
#include "base/text.h"
#include "policy/model.h"

const struct fence_rule *policy_fence_rule(const struct policy *policy, size_t index)
{
    return index < policy->fence_rule_count ? &policy->fence_rules[index] : NULL;
}

const struct user_selector *policy_override_selector(const struct policy *policy, size_t index)
{
    return index < policy->override_count ? &policy->overrides[index].who : NULL;
}

bool policy_has_pod_rules(const struct policy *policy)
{
    for (size_t i = 0; policy && i < policy->fence_rule_count; i++) {
        if (policy->fence_rules[i].is_for_pods)
            return true;
    }
    return false;
}

static bool rule_selects_pod(const struct fence_rule *rule, const char *namespace,
                             pod_label_reader *read_label, const void *pod)
{
    bool selects = !*rule->who.namespaces;

    for (const char *const *name = rule->who.namespaces; *name; name++)
        selects |= text_equal(*name, namespace);
    for (size_t i = 0; selects && i < rule->label_count; i++) {
        const char *value = read_label(pod, rule->labels[i].key);

        selects = value && text_equal(value, rule->labels[i].value);
    }
    return rule->is_for_pods && selects;
}

bool policy_selects_pod(const struct policy *policy, const char *namespace, pod_label_reader *read_label,
                        const void *pod)
{
    for (size_t i = 0; policy && i < policy->fence_rule_count; i++) {
        if (rule_selects_pod(&policy->fence_rules[i], namespace, read_label, pod))
            return true;
    }
    return false;
}

int policy_find_namespace_override(const struct policy *policy, uid_t uid, const char **name)
{
    for (size_t i = 0; policy && i < policy->override_count; i++) {
        for (const char *const *named = policy->overrides[i].who.namespaces; *named; named++) {
            if (pod_namespace_uid(*named) != uid)
                continue;
            if (name)
                *name = *named;
            return (int)i;
        }
    }
    return OVERRIDE_NONE;
}

const char *policy_ceiling_key(const struct policy *policy, size_t index)
{
    const char *keys[] = {
        policy->host.given ? "resources.host" : NULL,
        policy->user.given ? "resources.user" : NULL,
        policy->override_count ? "overrides" : NULL,
        policy->fence_rule_count ? "fence" : NULL,
    };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (keys[i] && !index--)
            return keys[i];
    }
    return NULL;
}

struct resources policy_user_resources(const struct policy *policy, int override)
{
    struct resources resources = policy->user;

    if (override != OVERRIDE_NONE)
        resources_overlay(&resources, &policy->overrides[override].user);
    return resources;
}

/* Returns the first name that `find` does not know, or NULL. */
static const char *resolve(const char *const *names, int (*find)(const char *name, id_t *id), id_t **ids,
                           size_t *count)
{
    const char *unknown = NULL;

    for (; *names; names++) {
        id_t id;

        if (find(*names, &id) < 0) {
            unknown = unknown ?: *names;
            continue;
        }
        *ids = memory_resize(*ids, *count + 1, sizeof(**ids));
        (*ids)[(*count)++] = id;
    }
    return unknown;
}

int user_selector_resolve(const struct user_selector *selector, const char *file, struct user_ids *ids,
                          struct error *error)
{
    *ids = (struct user_ids){0};

    const char *user = resolve(selector->users, account_find_user, &ids->uids, &ids->uid_count);
    const char *group = resolve(selector->groups, account_find_group, &ids->gids, &ids->gid_count);

    if (!user && !group)
        return 0;
    if (user && group)
        return error_set(
            error, -ENOENT,
            "%s:%u: this host knows no user \"%s\" and no group \"%s\", so those names match nobody; "
            "correct them, or write their numbers",
            file, selector->line, user, group);
    return error_set(error, -ENOENT,
                     "%s:%u: this host knows no %s \"%s\", so that name matches nobody; correct it, or write "
                     "its number",
                     file, selector->line, user ? "user" : "group", user ?: group);
}

static bool has_id(const id_t *ids, size_t count, id_t id)
{
    while (count && ids[count - 1] != id)
        count--;
    return count;
}

int user_ids_find(const struct user_ids *ids, size_t count, uid_t uid, const gid_t *gids, size_t gid_count)
{
    for (size_t i = 0; i < count; i++) {
        bool matches = has_id(ids[i].uids, ids[i].uid_count, uid);

        for (size_t j = 0; j < gid_count && !matches; j++)
            matches = has_id(ids[i].gids, ids[i].gid_count, gids[j]);
        if (matches)
            return (int)i;
    }
    return OVERRIDE_NONE;
}

void user_ids_release(struct user_ids *ids)
{
    free(ids->uids);
    free(ids->gids);
    *ids = (struct user_ids){0};
}
