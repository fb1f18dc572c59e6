/* Un-reaped children, which hold a pid and nothing else. */
#pragma once

#include "budget.h"

static __always_inline bool zombie_add(struct task_struct *leader, __u32 index)
{
    struct budget *job = budget_at(index);
    __u64 key = (__u64)leader;

    if (!job)
        return false;

    struct zombie zombie = {index, job->serial};

    if (bpf_map_update_elem(&zombies, &key, &zombie, BPF_NOEXIST))
        return false;
    budget_add(index, METER_UNREAPED, 1);
    return true;
}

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

static long zombie_release_if_reaped(void *map, const __u64 *task, struct zombie *zombie, void *context)
{
    /* The task is not yet freed, or its entry would be gone. */
    if (BPF_CORE_READ((struct task_struct *)*task, exit_state) & EXIT_DEAD) // NOLINT(*-int-to-ptr)
        zombie_release(*task);
    return 0;
}

/* No tracepoint marks a reaping, and the task is freed an RCU period later. So the count runs high, and is
 * made exact before anyone is stopped for it. */
static __always_inline void zombie_recount(void)
{
    bpf_for_each_map_elem(&zombies, zombie_release_if_reaped, NULL, 0);
}

/* With `act`, the verdict of the bound on un-reaped children; without, whether any level is over it. */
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
