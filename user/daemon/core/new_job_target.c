#include "daemon/core/new_job_target.h"

#include "base/clock.h"
#include "daemon/core/call.h"

bool new_job_pool_limits(const struct session *session, struct limits *sum)
{
    const struct call_list *lists[] = {&session->in_flight, &session->recent, &session->kept_for_jobs};
    const struct call *call;
    bool any = false;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (call->outcome && !call->shares && !(lists[i] == &session->recent && turn_spawn_is_due(call)))
                continue;
            if (any)
                limits_add(sum, &call->limits);
            else
                *sum = call->limits;
            any = true;
        }
    }
    return any;
}

void new_job_resize_pool(struct session *session)
{
    struct budget_limits limits = budget_no_limits;
    struct limits sum;

    if (new_job_pool_limits(session, &sum))
        limits = limits_for_probe(&sum);
    /* These two would also count the jobs of calls that are long over. */
    limits.max[LIMIT_CPU_TIME] = BUDGET_UNLIMITED;
    limits.max[LIMIT_SPAWN_RATE] = BUDGET_UNLIMITED;
    budget_set_limits(session->pool, &limits);
}

/* Whether a new job's argv could place it under limits that are looser than `allowance`. Sets `late` if an
 * answered call is expected to spawn. */
static bool limits_are_deferred(const struct session *session, const struct limits *limits, bool *late)
{
    const struct ceiling *ceiling = session_ceiling(session);
    int64_t oldest = clock_monotonic() - CALL_MATCH_WINDOW;
    const struct call *call;
    bool looser = false;

    /* Waiting for the daemon would let surplus forks through, which `refuse` and the ceiling must not. */
    if (limits_value(limits, RESOURCE_ON_LIMIT) == ACTION_REFUSE)
        return false;
    if (ceiling_has_helpers(ceiling))
        return true;
    if (ceiling_call(ceiling, TAILQ_FIRST(&session->in_flight)->tool).given &
        ~(1U << RESOURCE_ON_SESSION_END))
        return false;
    TAILQ_FOREACH(call, &session->recent, link) {
        if (call->ended || call->answered < oldest)
            continue;
        *late |= turn_spawn_is_due(call);
        looser = looser || (turn_may_outrank(call) && limits_stricter(limits, &call->limits));
    }
    return looser || *late || session->helpers.count > 0;
}

void new_job_target_publish(struct session *session)
{
    struct call *first = TAILQ_FIRST(&session->in_flight);
    struct budget *budget = session->budget;
    struct budget *target = budget;
    const struct session_ops *ops = session->ops;
    struct limits fallback_limits = ops->new_job_limits
                                        ? ops->new_job_limits(session)
                                        : ceiling_fallback_limits(session_ceiling(session), NULL);
    struct budget_limits job_limits = limits_for_probe(&fallback_limits);
    bool limits_deferred = ops->defers_limits && ops->defers_limits(session, &fallback_limits);
    bool late = false;

    if (!budget)
        return;
    if (first && !ops->new_job_limits) {
        struct limits loosest = first->limits;
        const struct call *call;

        TAILQ_FOREACH(call, &session->in_flight, link)
            limits_loosen(&loosest, &call->limits);
        limits_deferred = limits_are_deferred(session, &loosest, &late);
        /* The mere fork of a late spawn must not take the lone call over its limit. */
        target = session->in_flight_count == 1 && !late ? call_budget(first) : NULL;
        if (!target) {
            target = session->pool;
            job_limits = limits_for_probe(&loosest);
            new_job_resize_pool(session);
        }
    }
    /* A job that no call takes copies these, so they go in before the new-job target sends one there. */
    if (target->kind != BUDGET_CALL)
        budget_copy_limits(&budget->session.job_limits, &job_limits);
    SHARED_STORE(budget->session.limits_deferred, limits_deferred);
    SHARED_STORE(budget->session.new_job_target,
                 word_make(session->epoch, budget_index(session->daemon->probe, target)));
}
