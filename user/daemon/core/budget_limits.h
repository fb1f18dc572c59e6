/* Giving limits to the probe, which keeps those on disks beside the budget. */
#pragma once

#include "daemon/rules/limits.h"
#include "probe/budget.h"
#include "probe/disk.h"

static inline void budget_apply_limits(const struct probe *probe, struct budget *budget,
                                       const struct limits *limits)
{
    struct budget_limits converted = limits_for_probe(limits);

    budget_set_limits(budget, &converted);
    disk_set_limits(probe, budget, limits_for_disk(limits));
}

static inline void budget_lift_limits(const struct probe *probe, struct budget *budget)
{
    budget_set_limits(budget, &budget_no_limits);
    disk_set_limits(probe, budget, (struct disk_limits){0});
}
