/* Which call a job belongs to, and on what evidence. */
#pragma once

#include "daemon/core/job.h"

/* From the calls that were in flight: `server`, `alone`, `turn` or `shared`. */
void attribution_at_fork(struct job *job);
/* From what an earlier daemon left in the job's budget. */
void attribution_restore(struct job *job);
/* From the argv and environment and directory of the job's first process: `match`, or one of the policy's
 * helpers. */
void attribution_at_exec(struct job *job, const char *argv, size_t length);
/* Learns from that exec, whether or not it could decide anything. */
void attribution_after_exec(struct job *job);
/* Whether it is a live shared job whose every candidate has ended. */
bool attribution_is_orphan(const struct job *job);
/* Gives the job to the server for good, under `allowance`. */
void attribution_make_helper(struct job *job, struct limits limits);
