/* Pausing a call by freezing its cgroups, which none of its processes can notice. Each frozen cgroup is in a
 * map of the probe's, so that it can be thawed after the daemon has died. */
#pragma once

#include "base/io/worker.h"
#include "daemon/core/job.h"

/* Whether the job has a cgroup that holds no server and no container's runtime. */
bool freezer_can_freeze(const struct job *job);

/* These two work in the thread of `worker`, in order. `serial` is that of the paused call's budget. */
void freezer_freeze(struct worker *worker, const struct job *job, uint32_t serial);
void freezer_thaw(struct worker *worker, const struct probe *probe, uint32_t serial);

/* Thaws every cgroup that any daemon of this probe has frozen. */
void freezer_thaw_all_now(const struct probe *probe);
