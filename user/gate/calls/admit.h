/* Builds an `admit` from a verdict, for the gate and for the tap. */
#pragma once

#include "policy/stack.h"
#include "protocol/messages.h"

/* The message, and the lists that it points to. */
struct admit_draft {
    struct control_message message;
    struct rule_charge charges[2 * POLICY_MAX_CHARGES];
    struct kind_description slots[2 * SANDBOX_MAX_KINDS]; /* for the caller to fill and count */
};

/* Fills in the call, its charges, and what the user's policy would have done without --observe. The message
 * borrows from `call` and `verdict`. */
void admit_draft_init(struct admit_draft *draft, struct call_summary call,
                      const struct stack_verdict *verdict);
void admit_draft_release(struct admit_draft *draft);
