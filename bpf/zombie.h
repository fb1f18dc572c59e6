/* Counts zombies: children that have exited and have not been reaped. Each still holds a pid. */
#pragma once

#include "budget.h"
#include "task.h"

#define RECOUNT_INTERVAL_NS SECOND_NS

/* When the next recount is due, or 0 if there is nothing to count. A new probe begins with a recount due,
 * because the maps that it adopts may hold zombies. */
static __u64 recount_due = 1;

__noinline int zombie_release(__u64 task)
{
    struct zombie *found = bpf_map_lookup_elem(&zombies, &task);

    if (!found)
        return 0;

    struct zombie zombie = *found;
    struct budget *job = budget_at(zombie.job);

    if (bpf_map_delete_elem(&zombies, &task) || !job || job->serial != zombie.serial)
        return 0;
    budget_add(zombie.job, METER_UNREAPED, -1);
    if (budget_use(job, METER_UNREAPED) <= 0)
        budget_report_idle(zombie.job);
    return 0;
}

static __always_inline void zombie_plan_recount(void)
{
    if (!recount_due)
        recount_due = bpf_ktime_get_ns() + RECOUNT_INTERVAL_NS;
}

static __always_inline bool zombie_add(struct task_struct *leader, __u32 index)
{
    struct budget *job = budget_at(index);
    __u64 key = address_of(leader);

    if (!job)
        return false;

    struct zombie zombie = {index, job->serial};

    /* A record at this address is that of an earlier task, which was freed unseen. */
    zombie_release(key);

    bool added = !bpf_map_update_elem(&zombies, &key, &zombie, BPF_NOEXIST);

    if (added)
        budget_add(index, METER_UNREAPED, 1);
    zombie_plan_recount();
    return added;
}

/* Whether a process that has exited, or a surplus one, still holds its pid. If its task was freed unseen, the
 * memory at this address may be another task's, or no task's. */
static __always_inline bool zombie_holds_pid(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address; // NOLINT(*-int-to-ptr)

    if ((__u64)BPF_CORE_READ(task, group_leader) != address || BPF_CORE_READ(task, exit_state) & EXIT_DEAD)
        return false;

    __u32 tgid = BPF_CORE_READ(task, tgid);
    struct process *process = bpf_map_lookup_elem(&processes, &tgid);

    /* In this order, since a surplus process sets the flag before it loses its record. */
    return (process && process->surplus) || BPF_CORE_READ(task, flags) & PF_EXITING;
}

static long zombie_release_if_reaped(void *map, const __u64 *task, struct zombie *zombie, void *context)
{
    if (zombie_holds_pid(*task))
        zombie_plan_recount();
    else
        zombie_release(*task);
    return 0;
}

/* No tracepoint marks a reaping, and the task is freed an RCU period later. So the count runs high, and is
 * made exact before anyone is stopped for it. */
static __always_inline void zombie_recount(void)
{
    bpf_for_each_map_elem(&zombies, zombie_release_if_reaped, NULL, 0);
}

/* A kernel may free a batch of tasks without running any program at sched_process_free. So the records are
 * also compared with the tasks from time to time, for as long as there are any. */
static __always_inline void zombie_recount_if_due(void)
{
    __u64 due = READ_ONCE(recount_due);

    if (due && bpf_ktime_get_ns() >= due && __sync_val_compare_and_swap(&recount_due, due, 0) == due)
        zombie_recount();
}

/* Checks the bound on zombies at each level. With `act`, returns the verdict. Without it, only returns
 * whether any level is over the bound. */
__noinline int zombie_check(__u32 job, bool act)
{
    struct budget *budget;
    __u32 index = job;

    FOR_EACH_LEVEL(budget, index)
    {
        __s64 max = (__s64)budget->limits.max[LIMIT_PROCESSES] + UNREAPED_SLACK;
        __s64 used = budget_use(budget, METER_UNREAPED) + budget_use(budget, METER_PROCESSES);
        bool reported = budget->limits.observed & budget->hit & 1U << LIMIT_UNREAPED;

        if (used > max && !budget->ending && !reported) {
            int verdict = act ? budget_breach(index, job, LIMIT_UNREAPED, used, max) : true;

            if (verdict)
                return verdict;
        }
        index = budget_parent(budget);
    }
    return 0;
}
