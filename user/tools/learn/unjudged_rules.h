/* The rules of a policy that a log cannot be judged by. */
#pragma once

#include <stdio.h>

#include "base/table.h"
#include "policy/policy.h"

/* Zero is none. */
struct unjudged_rules {
    struct table by_rule;
    struct unjudged_rule *first;
    struct unjudged_rule *last;
};

void unjudged_rules_release(struct unjudged_rules *unjudged_rules);
/* Each counts one more call that met such a rule. */
void unjudged_rules_add_argument_rule(void *unjudged_rules, const char *rule);
/* For a call that lasted longer than its reply_timeout, in a log that lacks the time of its reply. */
void unjudged_rules_add_untimed_reply(struct unjudged_rules *unjudged_rules);
void unjudged_rules_add_call(struct unjudged_rules *unjudged_rules, const struct policy *policy,
                             const char *tool);
/* Adds those that are about no one call. */
void unjudged_rules_add_policy(struct unjudged_rules *unjudged_rules, const struct policy *policy);
void unjudged_rules_print(const struct unjudged_rules *unjudged_rules, FILE *out);
