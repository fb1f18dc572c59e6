/* The `fence` and `overrides` sections, which mean something only in the host's ceiling. */
#pragma once

#include <sys/types.h>

#include "policy/policy.h"

enum {
    FENCE_MAX_RULES = 1024,
    FENCE_MAX_NARROWED_RULES = 60, /* those that have `agents` or `program`, and also `users` or `groups` */
    FENCE_MAX_PROGRAM_BYTES = 250,
    POLICY_MAX_OVERRIDES = 64,
    SELECTOR_MAX_NAMES = 1024, /* in one list of users, groups or agents */
    OVERRIDE_NONE = -1,        /* in place of an index into `overrides` */
};

/* Each list ends with NULL, and is never NULL itself. It holds names or numbers, as they were written. */
struct user_selector {
    const char *const *users;
    const char *const *groups;
    const char *const *namespaces;
    unsigned line;
};

struct pod_label {
    const char *key;
    const char *value;
};

struct fence_rule {
    bool all_agents;
    const char *const *agents; /* ends with NULL, and is never NULL itself; empty with `all_agents` */
    const char *program;       /* an absolute path, or a directory with a final slash; or NULL */
    struct user_selector who;
    bool is_for_pods; /* it takes those in `who.namespaces`, or in any if that is empty, that have all
                         `labels` */
    struct pod_label *labels;
    size_t label_count;
    bool as_server;
    int line;
};

/* These return NULL after the last. What they return lives as long as the policy. */
const struct fence_rule *policy_fence_rule(const struct policy *policy, size_t index);
const struct user_selector *policy_override_selector(const struct policy *policy, size_t index);

/* The value of a pod's label, or NULL. */
typedef const char *pod_label_reader(const void *pod, const char *key);

/* These three accept a NULL policy. */
bool policy_has_pod_rules(const struct policy *policy);
bool policy_selects_pod(const struct policy *policy, const char *namespace, pod_label_reader *read_label,
                        const void *pod);
/* The first override that names a namespace with this pod_namespace_uid(), or OVERRIDE_NONE. Unless `name` is
 * NULL, it gets that namespace. */
int policy_find_namespace_override(const struct policy *policy, uid_t uid, const char **name);

/* What the policy states for all sessions of a user to whom this override applies, or OVERRIDE_NONE. */
struct resources policy_user_resources(const struct policy *policy, int override);

/* The keys that it has and that only a ceiling enforces, such as "resources.host". NULL after the last. */
const char *policy_ceiling_key(const struct policy *policy, size_t index);
/* Whether it has `fence`, `overrides` or `resources.user`. */
bool policy_has_host_rules(const struct policy *policy);
/* Appends the policy as JSON, with the keys of this override in effect, and with none of those three
 * sections. They are the daemon's to enforce, they name other users, and a gate of an older release would
 * refuse them. */
void policy_write_variant(const struct policy *policy, int override, struct buffer *out);
/* The same, also without the limits on disks and on waiting. The daemon applies those too, and an older gate
 * would refuse them. */
void policy_write_for_gate(const struct policy *policy, int override, struct buffer *out);
/* Whether a gate must get that text, and not the policy's own. */
bool policy_differs_for_gate(const struct policy *policy);

static inline bool user_selector_is_empty(const struct user_selector *selector)
{
    return !*selector->users && !*selector->groups && !*selector->namespaces;
}

static inline bool fence_rule_names_programs(const struct fence_rule *rule)
{
    return rule->all_agents || *rule->agents || rule->program;
}

struct user_ids {
    uid_t *uids;
    size_t uid_count;
    gid_t *gids;
    size_t gid_count;
};

/* Looks the names up through NSS, which may block, and is safe in any thread. A name that is not known
 * matches nobody, and costs nothing else: `ids` then has all the others, and the result is -ENOENT, with an
 * error that reads "FILE:LINE: cause" for the caller to show. Release `ids` in either case. */
int user_selector_resolve(const struct user_selector *selector, const char *file, struct user_ids *ids,
                          struct error *error);
void user_ids_release(struct user_ids *ids);
/* The index of the first of `ids` that has this uid or one of these gids, or OVERRIDE_NONE. */
int user_ids_find(const struct user_ids *ids, size_t count, uid_t uid, const gid_t *gids, size_t gid_count);
