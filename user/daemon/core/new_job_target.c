#include "daemon/core/new_job_target.h"

#include "base/clock.h"
#include "daemon/core/call.h"
#include "daemon/rules/new_job_target.h"

void new_job_resize_pool(struct session *session)
{
    struct session_calls calls = call_lists(session);
    struct budget_limits limits = new_job_pool_budget(&calls);

    budget_set_limits(session->pool, &limits);
}

static void publish(struct session *session, const struct budget *parent, const struct new_job_target *target)
{
    struct budget *budget = session->budget;

    /* A job that starts under no call copies these limits, so they must be there before the probe sends one.
     */
    if (parent->kind != BUDGET_CALL) {
        struct budget_limits limits = limits_for_probe(&target->limits);

        budget_copy_limits(&budget->session.job_limits, &limits);
        SHARED_STORE(budget_disk(session->daemon->probe, budget)->job_max,
                     limits_for_disk(&target->limits).max);
    }
    SHARED_STORE(budget->session.limits_deferred, target->limits_deferred);
    SHARED_STORE(budget->session.new_job_target,
                 word_make(session->epoch, budget_index(session->daemon->probe, parent)));
}

/* With no call in flight, or in a kind of session whose calls do not say whose the next job is. */
static void target_session(struct session *session)
{
    const struct session_ops *ops = session->ops;
    struct new_job_target target = {
        .limits = ops->new_job_limits ? ops->new_job_limits(session)
                                      : ceiling_fallback_limits(session_ceiling(session), NULL),
    };

    target.limits_deferred = ops->defers_limits && ops->defers_limits(session, &target.limits);
    publish(session, session->budget, &target);
}

static void target_calls_in_flight(struct session *session)
{
    const struct ceiling *ceiling = session_ceiling(session);
    struct session_calls calls = call_lists(session);
    struct new_job_policy policy = {
        .has_helpers = session->helpers.count > 0,
        .ceiling_has_helpers = ceiling_has_helpers(ceiling),
        .ceiling_given = ceiling_call(ceiling, calls.in_flight->tool).given,
    };
    struct new_job_target target = new_job_choose_target(&calls, &policy, clock_monotonic());
    const struct budget *parent = target.call ? call_budget(call_of(target.call)) : NULL;

    /* The pool also takes the jobs of a lone call that can get no budget of its own. */
    if (!parent) {
        parent = session->pool;
        new_job_resize_pool(session);
    }
    publish(session, parent, &target);
}

void new_job_target_publish(struct session *session)
{
    if (!session->budget || session->lent.budget)
        return;
    if (TAILQ_EMPTY(&session->in_flight) || session->ops->new_job_limits)
        target_session(session);
    else
        target_calls_in_flight(session);
}
