#include "daemon/core/lent_budget.h"

#include <assert.h>

#include "daemon/core/call.h"
#include "daemon/core/new_job_target.h"

bool lent_budget_can_begin(const struct call *call)
{
    const struct session *session = call->session;

    return call->budget && !session->budget->session.limits_deferred &&
           word_index(session->budget->session.new_job_target) ==
               budget_index(session->daemon->probe, call->budget);
}

void lent_budget_begin(struct call *call)
{
    struct session *session = call->session;

    assert(!session->lent.budget);
    SHARED_STORE(call->budget->call.is_lent, true);
    session->lent = (struct lent_budget){.budget = TAKE(call->budget), .epoch = session->epoch};
    lent_budget_follow(call);
}

/* The last call counts as a candidate, so that it is not freed before it gets the budget. */
void lent_budget_follow(struct call *call)
{
    struct lent_budget *lent = &call->session->lent;

    if (lent->last)
        lent->last->candidacies--;
    lent->last = call;
    call->candidacies++;
}

/* A gate begins no call under a loan once a job has begun, so a job under the budget is the last call's. */
void lent_budget_end(struct session *session)
{
    struct lent_budget *lent = &session->lent;

    if (!lent->budget)
        return;
    PUBLISH(session->daemon, loan_ending, session);

    struct call *last = TAKE(lent->last);

    assert(!last->budget);
    last->candidacies--;
    last->budget = TAKE(lent->budget);
    if (last->facts.ended)
        budget_end(last->budget);
    lent->epoch_in_call = last->facts.first_epoch;
    lent->epoch_between_calls = last->facts.outcome ? last->facts.last_epoch : last->facts.first_epoch - 1;
    new_job_target_publish(session);
    session_touch(session);
}

void lent_budget_date_job(const struct session *session, struct budget *job)
{
    const struct lent_budget *lent = &session->lent;

    if (!lent->epoch || job->job.is_server || job->job.epoch != lent->epoch)
        return;
    job->job.epoch = budget_parent(session->daemon->probe, job) == session->budget ? lent->epoch_between_calls
                                                                                   : lent->epoch_in_call;
}
