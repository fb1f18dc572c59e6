/* The rules of a policy that a log cannot be judged by. */
#pragma once

#include <stdio.h>

#include "base/table.h"
#include "policy/policy.h"

/* Zero is none. */
struct doubts {
    struct table by_rule;
    struct doubt *first;
    struct doubt *last;
};

void doubts_release(struct doubts *doubts);
/* Each counts one more call that met such a rule. */
void doubts_add_argument_rule(void *doubts, const char *rule);
/* For a call that lasted longer than its reply_timeout, in a log that lacks the time of its reply. */
void doubts_add_untimed_reply(struct doubts *doubts);
void doubts_add_call(struct doubts *doubts, const struct policy *policy, const char *tool);
/* Adds those that are about no one call. */
void doubts_add_policy(struct doubts *doubts, const struct policy *policy);
void doubts_print(const struct doubts *doubts, FILE *out);
