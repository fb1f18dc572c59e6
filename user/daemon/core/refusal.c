#include "daemon/core/refusal.h"

#include "base/clock.h"
#include "daemon/core/shared_limits.h"

enum {
    REARM_DELAY_MS = 100, /* so that a job which keeps trying cannot keep the daemon busy */
};

/* A mark that names no limit. It keeps the probe from setting another, and a later daemon from telling it
 * again. */
#define MARK_TOLD REFUSAL_MASK

static void rearm(struct job *job)
{
    __sync_fetch_and_and(&job->budget->hit, ~REFUSAL_MASK);
}

DEFINE_CALLBACK(on_rearm, rearm)

/* Each limit of each level is logged once for a call, or for a job that has none. Returns whether it was
 * logged now. */
static bool log_once(struct job *job, const struct breach *breach)
{
    uint64_t *logged = job->call ? &job->call->refusals_logged : &job->refusals_logged;
    uint64_t bit = 1ULL << (breach->level * LIMIT_COUNT + breach->limit);

    if (*logged & bit)
        return false;
    *logged |= bit;
    session_report_limit(job->session, job->call, job, breach, LIMIT_ACTION_REFUSE);
    return true;
}

void refusal_review(struct job *job)
{
    struct daemon *daemon = job->session->daemon;
    uint32_t mark = SHARED_LOAD(job->budget->hit) & REFUSAL_MASK;

    if (!mark || (job->refusal_rearm && evtimer_pending(job->refusal_rearm, NULL)))
        return;
    if (!job->refusal_rearm)
        job->refusal_rearm = daemon_timer(daemon, on_rearm, job);
    evtimer_add(job->refusal_rearm, CLOCK_DELAY(REARM_DELAY_MS));

    /* The job may be the one that a shared limit ends, and then only its stop is told. */
    shared_limit_review(job->session);
    shared_limit_review_sandbox(job);
    if (mark == MARK_TOLD || job->stopped || (job->call && job->call->facts.stopped))
        return;

    const struct budget *budget = budget_at(daemon->probe, refusal_budget(mark));
    struct limits limits = job_limits(job);
    struct breach breach = breach_make(refusal_limit(mark), BREACH_CALL, &limits);
    bool is_new = false;

    /* A call's own limits are logged, and told for the first time, by call_limits.c. */
    if (budget && budget->kind >= BUDGET_SESSION) {
        breach = shared_limit_breach(job, refusal_budget(mark), refusal_limit(mark));
        is_new = log_once(job, &breach);
    }
    /* An agent's notes go to a terminal at once, so there a repeat would only be noise. */
    if (is_new || !job->session->ops->tell)
        job_note(job, breach_refusal_text(&breach, job_title(job)));
    __sync_fetch_and_or(&job->budget->hit, MARK_TOLD);
}
