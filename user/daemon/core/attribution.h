/* Charges each job to a call, to several or to the server. rules/attribution.h decides which. */
#pragma once

#include "daemon/core/job.h"

/* Attributes a new job by the calls that were in flight: `server`, `alone`, `turn` or `shared`. */
void attribution_at_fork(struct job *job);
/* Attributes a job by what an earlier daemon left in its budget. */
void attribution_restore(struct job *job);
/* Attributes a job anew by the argv, environment and directory of its first process: as a `match`, or as one
 * of the policy's helpers. */
void attribution_at_exec(struct job *job, const char *argv, size_t length);
/* Learns from that exec, whether or not it could decide anything. */
void attribution_after_exec(struct job *job);
/* Whether it is a live shared job whose every candidate has ended. */
bool attribution_is_orphan(const struct job *job);
void attribution_drop_candidates(struct job *job);
/* Gives the job to the server for good, under `limits`. */
void attribution_make_helper(struct job *job, struct limits limits);
