#include "daemon/memory/sample.h"

#include "base/buffer.h"
#include "daemon/memory/levels.h"

bool sample_may_be_at_peak(const struct budget *budget, int64_t shared)
{
    return budget && shared >= SHARED_STEP_PAGES &&
           budget_use(budget, METER_MEMORY) + shared > budget->peak[METER_MEMORY];
}

/* Orders by address space, with the process that made it first. */
static int compare_spaces(const void *a, const void *b)
{
    const struct process *first = a;
    const struct process *second = b;

    if (first->mm != second->mm)
        return first->mm < second->mm ? -1 : 1;
    return !!first->vfork_parent - !!second->vfork_parent;
}

static int compare_groups(const void *a, const void *b)
{
    return (int)((const struct sample *)a)->group - (int)((const struct sample *)b)->group;
}

/* Jobs of several sessions can share a container. So the groups with a container that may be over its limit
 * become one, which is the host's. */
static void join_groups_of_containers(const struct probe *probe, const int64_t *uncharged,
                                      struct sample_list *list)
{
    CLEANUP(freep) bool *joins = memory_new(probe->slots, sizeof(bool));
    struct sample *end = list->samples + list->count;

    for (const struct sample *sample = list->samples; sample < end; sample++) {
        uint32_t index = budget_at(probe, sample->process.job)->job.container_budget;
        const struct budget *container = budget_at(probe, index);

        if (container && level_may_be_over(container, uncharged[index]))
            joins[sample->group] = true;
    }
    for (struct sample *sample = list->samples; sample < end; sample++)
        sample->group = joins[sample->group] ? BUDGET_HOST : sample->group;
}

struct sample_list sample_choose(const struct probe *probe, const uint32_t *own_budgets)
{
    CLEANUP(processes_release) struct process_list all = {0};
    CLEANUP(buffer_release) struct buffer chosen = {0};
    CLEANUP(freep) int64_t *uncharged = memory_new(probe->slots, sizeof(int64_t));
    CLEANUP(freep) bool *peaking = memory_new(probe->slots, sizeof(bool));

    if (processes_read(probe, &all) < 0)
        return (struct sample_list){0};
    for (const struct process *process = all.processes; process < all.processes + all.count; process++) {
        int64_t pages = process->baseline + process->shared;

        levels_add(probe, uncharged, process->job, pages, pages);
        if (own_budgets &&
            sample_may_be_at_peak(budget_at(probe, own_budgets[process->job]), process->shared))
            peaking[own_budgets[process->job]] = true;
    }
    qsort(all.processes, all.count, sizeof(*all.processes), compare_spaces);
    for (const struct process *process = all.processes; process < all.processes + all.count; process++) {
        bool seen = process->vfork_parent && process > all.processes && process[-1].mm == process->mm;
        bool near_limit = levels_may_be_over(probe, process->job, uncharged, 0);

        if (seen || process->surplus || (!near_limit && !(own_budgets && peaking[own_budgets[process->job]])))
            continue;

        struct sample sample = {
            .process = *process,
            .serial = budget_at(probe, process->job)->serial,
            .group = levels_widest_in_doubt(probe, process->job, uncharged),
            .smaps = {INT64_MAX, INT64_MAX},
            .near_limit = near_limit,
        };

        buffer_add(&chosen, &sample, sizeof(sample));
    }

    struct sample_list list = {.count = chosen.length / sizeof(struct sample)};

    list.samples = (void *)buffer_take(&chosen);
    join_groups_of_containers(probe, uncharged, &list);
    qsort(list.samples, list.count, sizeof(*list.samples), compare_groups);
    return list;
}
