/* Decides where the probe puts a new job, before anything is known about it, and how much room the pool has.
 * The pool is the budget above all the shared jobs of a session. See docs/guide/attribution.md, "Doubt". */
#pragma once

#include "daemon/rules/facts.h"

/* What the decision needs besides the calls. */
struct new_job_policy {
    bool has_helpers; /* the user's policy declares some */
    bool ceiling_has_helpers;
    uint32_t ceiling_given; /* a bit for each resource that the ceiling sets for the oldest call in flight */
};

struct new_job_target {
    struct call_facts *call; /* the job starts under this call's budget, or with NULL under the pool */
    struct limits limits;    /* the job's own limits, if it starts under the pool */
    bool limits_deferred;    /* only the session's limits hold from its exec until its argv has been read */
};

/* At least one call must be in flight. */
struct new_job_target new_job_choose_target(const struct session_calls *calls,
                                            const struct new_job_policy *policy, int64_t now);

/* The sum of the limits of the calls that are in flight, may own a live shared job, or are expected to spawn
 * late. Returns false, and leaves `sum` as it is, if there is no such call. */
bool new_job_pool_sum(const struct session_calls *calls, struct limits *sum);
/* What the pool's budget is set to. */
struct budget_limits new_job_pool_budget(const struct session_calls *calls);
