/* A pinned probe whose maps have another layout. It goes on enforcing its limits. Its maps are read by the
 * names in their BTF, and only the members that old_probe.c lists are filled in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "bpf/contract.h"

struct old_probe;

struct old_process {
    uint32_t key;
    struct process process;
};

/* It switches off the probe's `fence` rules. Never NULL. If the maps cannot be read, the probe appears to
 * have no slots and no restart records, and its processes are listed with every member zero. */
struct old_probe *old_probe_open(const char *directory);
void old_probe_close(struct old_probe *old);
/* Closes it and removes its pins, which unloads it. */
void old_probe_unload(struct old_probe *old);

uint32_t old_probe_slots(const struct old_probe *old);
/* The map for restart_record_read_all(), or -1. */
int old_probe_restart_records(const struct old_probe *old);

/* Copies a budget. Returns false if that slot has none. */
bool old_probe_budget(const struct old_probe *old, uint32_t index, struct budget *budget);
/* Marks that budget as ending, so that nothing below it can fork or grow. */
void old_probe_end(const struct old_probe *old, uint32_t index);
void old_probe_clear_hit(const struct old_probe *old, uint32_t index, uint32_t bits);

/* Returns how many there are, or an error. The caller frees `*processes`. */
ssize_t old_probe_processes(const struct old_probe *old, struct old_process **processes);
/* Returns -ESRCH if the process is gone, even if another one has its pid now. */
int old_probe_signal(const struct old_probe *old, const struct old_process *process, int signal_number);
/* Lifts the limits of a process. */
void old_probe_release(const struct old_probe *old, const struct old_process *process);
bool old_probe_has_tagged(const struct old_probe *old, int pidfd);
