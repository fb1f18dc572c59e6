/* Catches the memory that the probe's meter misses: pages copied on write, pages that only a forked child
 * still holds, and shared memory. Each round also reads the cgroups (cgroup_usage.h). */
#pragma once

#include "daemon/core/job.h"

struct sampler *sampler_new(struct daemon *daemon);
/* Accepts NULL. */
void sampler_free(struct sampler *sampler);

/* Starts the sampling if the session runs more than its server. It stops when no session does. */
void sampler_wake(struct session *session);
/* A process of the job has grown, and maps this much shared memory. If that may take a budget past its limit
 * or its peak, a round follows soon, also where only servers run. */
void sampler_note_shared(const struct job *job, int64_t pages);
