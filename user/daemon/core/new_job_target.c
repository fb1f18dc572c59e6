#include "daemon/core/new_job_target.h"

#include "base/clock.h"
#include "daemon/agent/agent.h"
#include "daemon/attach/attachment.h"
#include "daemon/attach/tap_sync.h"
#include "daemon/core/call.h"

bool intake_pool_allowance(const struct session *session, struct allowance *sum)
{
    const struct call_list *lists[] = {&session->in_flight, &session->recent, &session->retiring};
    const struct call *call;
    bool any = false;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TAILQ_FOREACH(call, lists[i], link) {
            if (call->outcome && !call->shares && !(lists[i] == &session->recent && turn_spawn_is_due(call)))
                continue;
            if (any)
                allowance_add(sum, &call->allowance);
            else
                *sum = call->allowance;
            any = true;
        }
    }
    return any;
}

void intake_resize_pool(struct session *session)
{
    struct budget_limits limits = budget_no_limits;
    struct allowance sum;

    if (intake_pool_allowance(session, &sum))
        limits = allowance_limits(&sum);
    /* These two would also count the jobs of calls that are long over. */
    limits.max[LIMIT_CPU_TIME] = BUDGET_UNLIMITED;
    limits.max[LIMIT_SPAWN_RATE] = BUDGET_UNLIMITED;
    budget_set_limits(session->pool, &limits);
}

/* Whether a new job's argv could place it under limits that are looser than `allowance`. Sets `late` if an
 * answered call is expected to spawn. */
static bool in_doubt(const struct session *session, const struct allowance *allowance, bool *late)
{
    const struct ceiling *ceiling = session_ceiling(session);
    int64_t oldest = clock_monotonic() - CALL_MATCH_WINDOW;
    const struct call *call;
    bool looser = false;

    /* Waiting for the daemon would let surplus forks through, which `refuse` and the ceiling must not. */
    if (allowance_value(allowance, RESOURCE_ON_LIMIT) == ACTION_REFUSE)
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
        looser = looser || (turn_may_outrank(call) && allowance_stricter(allowance, &call->allowance));
    }
    return looser || *late || session->helpers.count > 0;
}

void intake_publish(struct session *session)
{
    struct call *first = TAILQ_FIRST(&session->in_flight);
    struct budget *budget = session->budget;
    struct budget *target = budget;
    struct allowance unowned = ceiling_unowned(session_ceiling(session), NULL);

    /* A call that the tap has yet to tell of may own the next job. */
    if (session->lag)
        unowned = seizure_allowance(session, &session->lag->provisional);
    if (session->agent)
        unowned = agent_allowance(session);

    struct budget_limits job_limits = allowance_limits(&unowned);
    bool doubt = session->agent && agent_may_wait(session, &unowned);
    bool late = false;

    if (!budget)
        return;
    if (first && !session->lag && !session->agent) {
        struct allowance loosest = first->allowance;
        const struct call *call;

        TAILQ_FOREACH(call, &session->in_flight, link)
            allowance_loosen(&loosest, &call->allowance);
        doubt = in_doubt(session, &loosest, &late);
        /* The mere fork of a late spawn must not take the lone call over its limit. */
        target = session->in_flight_count == 1 && !late ? call_budget(first) : NULL;
        if (!target) {
            target = session->pool;
            job_limits = allowance_limits(&loosest);
            intake_resize_pool(session);
        }
    }
    /* A job that no call takes copies these, so they go in before the intake sends one there. */
    if (target->kind != BUDGET_CALL)
        budget_copy_limits(&budget->session.job_limits, &job_limits);
    SHARED_STORE(budget->session.doubt, doubt);
    SHARED_STORE(budget->session.intake,
                 word_make(session->epoch, budget_index(session->daemon->probe, target)));
}
