/* The fenced processes: enrolling, listing and signalling them. */
#pragma once

#include "probe/budget.h"

struct process_list {
    struct process *processes;
    size_t count;
};

/* The process joins the job at its next exec, fork or allocation. */
int processes_enrol(const struct probe *probe, int pidfd, const struct budget *job);
/* Marks the process from which a walk begins. */
int processes_mark(const struct probe *probe, int pidfd, const struct budget *job);
/* The job of a process, or NULL if it is outside every fence; a negative errno if that cannot be told. */
int processes_job_of(const struct probe *probe, int pidfd, struct budget **job);

/* Replaces what `list` has. */
int processes_read(const struct probe *probe, struct process_list *list);
void processes_release(struct process_list *list);

/* Opens a pidfd of the process. Its tag is checked, so the pidfd never names another process that has reused
 * the pid. */
int processes_open(const struct probe *probe, const struct process *process);
int processes_signal(const struct probe *probe, const struct process *process, int signal_number);

/* Takes the process out of the fence, but not the children that it has. This makes a few passes over the
 * machine's tasks. -ESRCH if the process is gone. */
int processes_let_go(struct probe *probe, const struct process *process);
