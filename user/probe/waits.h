/* The daemon's side of the maps for `on_limit: wait`, which bpf/wait_rules.h describes. */
#pragma once

#include "base/buffer.h"
#include "probe/probe.h"

struct stopped_process {
    struct wait_stop_key key;
    struct wait_stop stop;
};

/* Lets the probe stop processes until this long from now. With 0 it stops none. */
void waits_stay_active(const struct probe *probe, int64_t for_ms);

int waits_set_rule(const struct probe *probe, uint32_t index, const struct wait_rule *rule);
void waits_erase_rule(const struct probe *probe, uint32_t index);
void waits_erase_all_rules(const struct probe *probe);

/* Appends a struct stopped_process for each entry that the probe has made. */
void waits_read_stops(const struct probe *probe, struct buffer *stops);
/* Lets the process go on if the probe has stopped it, and erases the entry. If that cannot be done yet, the
 * entry stays for another try. */
void waits_resume(const struct probe *probe, const struct stopped_process *process);
/* Only for a process that has another entry. */
void waits_erase_stop(const struct probe *probe, const struct stopped_process *process);

/* Records that a cgroup is about to be frozen for the budget with this serial. */
int waits_add_cgroup(const struct probe *probe, const struct wait_cgroup *cgroup, uint32_t serial);
void waits_erase_cgroup(const struct probe *probe, const struct wait_cgroup *cgroup);
/* Appends the struct wait_cgroup of each such record. With the serial 0, that is every record. */
void waits_read_cgroups(const struct probe *probe, uint32_t serial, struct buffer *cgroups);
