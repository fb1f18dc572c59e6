/* The check that every message which announces a call must pass: `admit`, `deny` and `hold`. */
#pragma once

#include "daemon/conn/connection.h"

/* `is_repeat` is true for an `admit` that an earlier daemon was asked too. */
int call_check(struct connection *gate, const struct call_summary *call, bool is_repeat, struct error *error);
/* The check of one text of such a message, which may be NULL. `name` is its member's. */
int call_check_text(const char *name, const char *text, struct error *error);

static inline struct call_decision call_decision_of(const struct call_summary *call, const char *rule)
{
    return (struct call_decision){.number = call->number,
                                  .request_id = call->request_id,
                                  .tool = call->tool,
                                  .rule = rule,
                                  .traceparent = call->traceparent};
}

/* Whether the call does not run. Under --observe, most rules only say what would have been denied. */
static inline bool call_decision_denies(const struct session *session, const struct call_decision *decision)
{
    return decision->rule && !decision->is_held &&
           (!session->observe || audit_rule_always_holds(decision->rule));
}
