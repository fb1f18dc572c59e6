#include "probe/waits.h"

#include <bpf/bpf.h>
#include <signal.h>

#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "probe/budget.h"
#include "probe/map_entries.h"

void waits_stay_active(const struct probe *probe, int64_t for_ms)
{
    SHARED_STORE(probe->wait_state->active_until, for_ms ? (clock_monotonic() + for_ms) * 1000000 : 0);
}

int waits_set_rule(const struct probe *probe, uint32_t index, const struct wait_rule *rule)
{
    return bpf_map_update_elem(probe->wait_rules_fd, &index, rule, BPF_ANY);
}

void waits_erase_rule(const struct probe *probe, uint32_t index)
{
    (void)bpf_map_delete_elem(probe->wait_rules_fd, &index);
}

void waits_erase_all_rules(const struct probe *probe)
{
    for (uint32_t index; bpf_map_get_next_key(probe->wait_rules_fd, NULL, &index) == 0;)
        waits_erase_rule(probe, index);
}

void waits_read_stops(const struct probe *probe, struct buffer *stops)
{
    CLEANUP(map_entries_release) struct map_entries entries = {0};

    __sync_fetch_and_add(&probe->wait_state->round, 1);
    (void)map_entries_read(probe->wait_stops_fd, sizeof(struct wait_stop_key), sizeof(struct wait_stop),
                           &entries);

    const struct wait_stop_key *keys = (const void *)entries.keys.data;
    const struct wait_stop *values = (const void *)entries.values.data;

    for (size_t i = 0; i < entries.count; i++)
        buffer_add(stops, &(struct stopped_process){keys[i], values[i]}, sizeof(struct stopped_process));
}

/* 0 if the pidfd names that process, and -ESRCH if it names a later one with the same pid. */
static int check_identity(const struct probe *probe, int pidfd, const struct stopped_process *stopped)
{
    struct process listed;
    struct procfs_stat stat;

    if (bpf_map_lookup_elem(probe->processes_fd, &stopped->key.tgid, &listed) == 0 &&
        listed.start_time == stopped->key.start_time)
        return 0;

    /* A process that was released from the fence while it was stopped is in no map of the probe's. */
    pid_t pid = procfs_pidfd_pid(pidfd);
    int r = pid < 0 ? pid : procfs_stat(pid, &stat);
    uint64_t tick_ns = 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK);

    return r ?: stat.start_time == stopped->stop.start_boottime / tick_ns ? 0 : -ESRCH;
}

static int send_continue(const struct probe *probe, const struct stopped_process *stopped)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid((pid_t)stopped->stop.pid);

    return pidfd < 0 ? pidfd : check_identity(probe, pidfd, stopped) ?: pidfd_signal(pidfd, SIGCONT);
}

void waits_erase_stop(const struct probe *probe, const struct stopped_process *process)
{
    (void)bpf_map_delete_elem(probe->wait_stops_fd, &process->key);
}

void waits_resume(const struct probe *probe, const struct stopped_process *process)
{
    if (!process->stop.is_sent)
        return;

    int r = process->key.action == WAIT_STOP ? send_continue(probe, process) : 0;

    if (r != -EMFILE && r != -ENFILE && r != -ENOMEM)
        waits_erase_stop(probe, process);
}

int waits_add_cgroup(const struct probe *probe, const struct wait_cgroup *cgroup, uint32_t serial)
{
    return bpf_map_update_elem(probe->wait_cgroups_fd, cgroup, &serial, BPF_ANY);
}

void waits_erase_cgroup(const struct probe *probe, const struct wait_cgroup *cgroup)
{
    (void)bpf_map_delete_elem(probe->wait_cgroups_fd, cgroup);
}

void waits_read_cgroups(const struct probe *probe, uint32_t serial, struct buffer *cgroups)
{
    struct wait_cgroup cgroup;
    uint32_t owner;

    for (const void *last = NULL; bpf_map_get_next_key(probe->wait_cgroups_fd, last, &cgroup) == 0;
         last = &cgroup) {
        if (bpf_map_lookup_elem(probe->wait_cgroups_fd, &cgroup, &owner) == 0 && (!serial || owner == serial))
            buffer_add(cgroups, &cgroup, sizeof(cgroup));
    }
}
