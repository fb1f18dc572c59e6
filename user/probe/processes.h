/* The fenced processes: enrolling, listing and signalling them. */
#pragma once

#include "probe/budget.h"

struct roster {
    struct process *processes;
    size_t count;
};

/* The process joins the job at its next exec, fork or allocation. */
int roster_enrol(const struct probe *probe, int pidfd, const struct budget *job);
/* Marks the process from which a walk begins. */
int roster_mark(const struct probe *probe, int pidfd, const struct budget *job);
/* The job of a process, or NULL if it is outside every fence; a negative errno if that cannot be told. */
int roster_job_of(const struct probe *probe, int pidfd, struct budget **job);

int roster_read(const struct probe *probe, struct roster *roster);
void roster_release(struct roster *roster);

/* A pidfd of the process, checked by its tag, so that it is never whoever has that pid by now. */
int roster_open(const struct probe *probe, const struct process *process);
int roster_signal(const struct probe *probe, const struct process *process, int signal_number);
