/* The `sandboxes` of a policy: which calls create and destroy one, and how long it may live. */
#pragma once

#include "policy/argument.h"
#include "policy/policy.h"

enum {
    SANDBOX_MAX_KINDS = 16,
    SANDBOX_MAX_NAME = 64, /* bytes of a kind's name */
    SANDBOX_MAX_ID = 512,
};

struct sandbox_step {
    const char *tool;
    const struct node *args; /* a map of scalars, or NULL */
    const char *id_text;     /* "result.id" or "args.id", or NULL */
    struct argument_path id;
    char *id_path; /* what `id` borrows */
    struct regex *id_pattern;
};

struct sandbox_kind {
    const char *name;
    struct sandbox_step *creates;
    size_t create_count;
    struct sandbox_step destroy; /* its tool may be NULL */
    int64_t max_live;            /* -1: no limit */
    int64_t ttl;                 /* milliseconds; 0: none */
    bool ends_with_session;
    struct regex *gone_if;
    const char *gone_text; /* its pattern */
};

/* The policy's kinds in order, and then NULL. Accepts a NULL policy. */
const struct sandbox_kind *policy_sandbox(const struct policy *policy, size_t index);
const struct sandbox_kind *policy_find_sandbox(const struct policy *policy, const char *name);

/* The step by which the call may create a sandbox of this kind, or NULL. If the arguments leave that in
 * doubt, the step is returned, so that the call takes a slot. */
const struct sandbox_step *sandbox_created_by(const struct sandbox_kind *kind, const char *tool,
                                              struct json arguments);
/* The id of the sandbox that the call destroys, or NULL unless that is certain. The caller frees it. */
char *sandbox_destroyed_by(const struct sandbox_kind *kind, const char *tool, struct json arguments);
/* A string's or a number's text, or NULL if that cannot be an id. */
char *sandbox_id_read(struct json value);
/* Appends the arguments of the call that destroys the sandbox with this id. */
void sandbox_add_arguments(const struct sandbox_kind *kind, const char *id, bool numeric, struct buffer *out);

void sandbox_kind_release(struct sandbox_kind *kind);
