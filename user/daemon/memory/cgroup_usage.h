/* The memory that cgroups show beyond the probe's meter: files in tmpfs, memfds and copied pages. */
#pragma once

#include "daemon/core/job.h"

/* Holds every live call, shared job and session, and the host, to its limit. */
void cgroup_usage_review(struct daemon *daemon);
/* The same for a call that is about to be answered, whose processes may all be gone. */
void cgroup_usage_review_call(struct call *call);
/* The same for a job whose last process has gone. A review then acts on it. */
void cgroup_usage_mark_job(struct job *job);
