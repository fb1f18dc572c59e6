/* Decides which call a job belongs to: docs/guide/attribution.md, "Evidence" and "Answered calls". */
#pragma once

#include "daemon/rules/env_match.h"
#include "daemon/rules/facts.h"

/* What the first process of a job showed at its exec. */
struct exec_facts {
    const char *line; /* its argv, joined by spaces */
    size_t length;
    const struct exec_env *env;
};

/* The calls that were in flight at `epoch`, in an array that the caller frees. NULL if there were none. */
struct call_facts **attribution_find_candidates(const struct session_calls *calls, uint32_t epoch,
                                                size_t *count);
/* The evidence that a job has at its fork: `server`, `alone` or `shared`. */
enum evidence attribution_evidence_at_fork(size_t candidate_count);
/* The call that the exec gives the job to, or NULL if it stays as it is. Adds to the session's
 * `inherited_env` the variables that name no call: see exec_env_sift(). */
struct call_facts *attribution_match(const struct job_facts *job, const struct session_calls *calls,
                                     const struct exec_facts *exec, struct table *inherited_env);

/* The limits of the job's call, or else of its loosest candidate. It must have a call or a candidate. */
struct limits attribution_limits(const struct job_facts *job);
/* Whether it is a shared job whose every candidate has ended, so that it must end too. */
bool attribution_orphans(const struct job_facts *job);
/* Whether an answered call stays open to `match`, while the session has `recent_count` such calls. */
bool attribution_keeps_recent(const struct call_facts *call, size_t recent_count, int64_t now);
