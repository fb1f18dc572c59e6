/* Collects the rules of a policy that cannot be checked against a log, because the log lacks what they
 * test. */
#pragma once

#include <stdio.h>

#include "base/table.h"
#include "policy/policy.h"

/* A zeroed struct is empty. */
struct unjudged_rules {
    struct table by_rule;
    struct unjudged_rule *first;
    struct unjudged_rule *last;
};

void unjudged_rules_release(struct unjudged_rules *rules);
/* Each of these four counts one more call that met such a rule. */
void unjudged_rules_add_argument_rule(void *rules, const char *rule);
/* For a call that lasted longer than its reply_timeout, in a log that lacks the time of its reply. */
void unjudged_rules_add_untimed_reply(struct unjudged_rules *rules);
/* For a call under `disk_writes` whose `call.end` does not say what it wrote. */
void unjudged_rules_add_uncounted_writes(struct unjudged_rules *rules);
void unjudged_rules_add_call(struct unjudged_rules *rules, const struct policy *policy, const char *tool);
/* Adds the rules that an agent's command meets for each of its programs. */
void unjudged_rules_add_commands(struct unjudged_rules *rules, const struct policy *policy);
/* Adds the rules that apply to a session or the host, and not to one call. */
void unjudged_rules_add_policy(struct unjudged_rules *rules, const struct policy *policy);
void unjudged_rules_print(const struct unjudged_rules *rules, FILE *out);
