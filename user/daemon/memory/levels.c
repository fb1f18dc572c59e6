#include "daemon/memory/levels.h"

#include <sys/param.h>

#include "daemon/memory/measured_limit.h"

enum {
    MAX_LEVELS = BUDGET_MAX_DEPTH + 1,
};

struct levels {
    uint32_t indexes[MAX_LEVELS];
    int count;
};

static struct levels levels_of(const struct probe *probe, uint32_t job)
{
    const struct budget *budget = budget_at(probe, job);
    uint32_t sandbox = budget ? budget->job.container_budget : BUDGET_NONE;
    struct levels levels = {0};

    for (; budget && levels.count < BUDGET_MAX_DEPTH; budget = budget_parent(probe, budget))
        levels.indexes[levels.count++] = budget_index(probe, budget);
    if (budget_at(probe, sandbox))
        levels.indexes[levels.count++] = sandbox;
    return levels;
}

void levels_add(const struct probe *probe, int64_t *tally, uint32_t job, int64_t own, int64_t whole)
{
    struct levels levels = levels_of(probe, job);

    for (int i = 0; i < levels.count; i++) {
        uint32_t kind = budget_at(probe, levels.indexes[i])->kind;

        tally[levels.indexes[i]] +=
            kind == BUDGET_SESSION || kind == BUDGET_USER || kind == BUDGET_KIND_HOST ? whole : own;
    }
}

bool levels_are_over(const struct probe *probe, const int64_t *tally, uint32_t job)
{
    struct levels levels = levels_of(probe, job);

    for (int i = 0; i < levels.count; i++) {
        if (measured_limit_over(budget_at(probe, levels.indexes[i]), tally[levels.indexes[i]]))
            return true;
    }
    return false;
}

bool level_may_be_over(const struct budget *budget, int64_t more)
{
    return measured_limit_over(budget, budget_use(budget, METER_MEMORY) + more);
}

bool levels_may_be_over(const struct probe *probe, uint32_t job, const int64_t *uncharged, int64_t more)
{
    struct levels levels = levels_of(probe, job);

    for (int i = 0; i < levels.count; i++) {
        uint32_t index = levels.indexes[i];

        if (level_may_be_over(budget_at(probe, index), more + (uncharged ? uncharged[index] : 0)))
            return true;
    }
    return false;
}

uint32_t levels_widest_in_doubt(const struct probe *probe, uint32_t job, const int64_t *uncharged)
{
    const struct budget *budget = budget_at(probe, job);
    uint32_t widest = job;

    for (int depth = 0; budget && depth < BUDGET_MAX_DEPTH; depth++, budget = budget_parent(probe, budget)) {
        uint32_t index = budget_index(probe, budget);

        if (budget->kind == BUDGET_SESSION || level_may_be_over(budget, uncharged[index]))
            widest = index;
    }
    return widest;
}

void levels_add_largest(const struct probe *probe, int64_t *tally, int64_t *largest, uint32_t job,
                        int64_t pages)
{
    struct levels levels = levels_of(probe, job);

    for (int i = 0; i < levels.count; i++) {
        int64_t more = MAX(pages - largest[levels.indexes[i]], 0);

        largest[levels.indexes[i]] += more;
        tally[levels.indexes[i]] += more;
    }
}
