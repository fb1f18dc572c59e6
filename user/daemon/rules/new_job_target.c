#include "daemon/rules/new_job_target.h"

#include <assert.h>

#include "daemon/rules/spawn_timing.h"

static void add_to_sum(struct limits *sum, bool *any, const struct call_facts *call)
{
    if (*any)
        limits_add(sum, &call->limits, 1);
    else
        *sum = call->limits;
    *any = true;
}

bool new_job_pool_sum(const struct session_calls *calls, struct limits *sum)
{
    bool any = false;

    /* Settings that are not amounts, such as `on_limit`, are those of the oldest call. */
    if (calls->in_flight) {
        add_to_sum(sum, &any, calls->in_flight);
        for (const struct limit_group *group = calls->in_flight_groups; group; group = group->next)
            limits_add(sum, &group->limits, group->count - (group == calls->in_flight->group));
    }
    for (const struct call_facts *call = calls->recent; call; call = calls->next(call)) {
        if (call->shares || spawn_timing_spawn_is_due(call))
            add_to_sum(sum, &any, call);
    }
    for (const struct call_facts *call = calls->kept_for_jobs; call; call = calls->next(call)) {
        if (call->shares)
            add_to_sum(sum, &any, call);
    }
    return any;
}

struct budget_limits new_job_pool_budget(const struct session_calls *calls)
{
    struct limits sum;
    struct budget_limits limits = {.max = {[0 ... LIMIT_SETTABLE - 1] = BUDGET_UNLIMITED}};

    if (new_job_pool_sum(calls, &sum))
        limits = limits_for_probe(&sum);
    /* These two would also count the jobs of calls that are long over. */
    limits.max[LIMIT_CPU_TIME] = BUDGET_UNLIMITED;
    limits.max[LIMIT_SPAWN_RATE] = BUDGET_UNLIMITED;
    return limits;
}

/* Whether a new job's argv could place it under limits that are looser than `limits`. Sets `late` if that is
 * because an answered call is expected to spawn. */
static bool limits_are_deferred(const struct session_calls *calls, const struct new_job_policy *policy,
                                const struct limits *limits, int64_t now, bool *late)
{
    bool looser = false;

    /* Waiting for the daemon would let surplus forks through, which `refuse` and the ceiling must not. */
    if (limits_value(limits, RESOURCE_ON_LIMIT) == ACTION_REFUSE)
        return false;
    if (policy->ceiling_has_helpers)
        return true;
    if (policy->ceiling_given & ~(1U << RESOURCE_ON_SESSION_END))
        return false;
    for (const struct call_facts *call = calls->recent; call; call = calls->next(call)) {
        if (call->ended || now - call->answered > CALL_MATCH_WINDOW_MS)
            continue;
        *late |= spawn_timing_spawn_is_due(call);
        looser = looser || (spawn_timing_may_outrank(call) && limits_stricter(limits, &call->limits));
    }
    return looser || *late || policy->has_helpers;
}

struct new_job_target new_job_choose_target(const struct session_calls *calls,
                                            const struct new_job_policy *policy, int64_t now)
{
    assert(calls->in_flight);

    struct new_job_target target = {.limits = calls->in_flight->limits};
    bool late = false;

    for (const struct limit_group *group = calls->in_flight_groups; group; group = group->next)
        limits_loosen(&target.limits, &group->limits);
    target.limits_deferred = limits_are_deferred(calls, policy, &target.limits, now, &late);
    /* The mere fork of a late spawn must not take a lone call over its limit. */
    if (calls->in_flight_count == 1 && !late)
        target.call = calls->in_flight;
    return target;
}
