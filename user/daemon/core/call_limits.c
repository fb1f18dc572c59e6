#include "daemon/core/call_limits.h"

#include "daemon/core/probe_events.h"
#include "daemon/core/reaper.h"
#include "daemon/core/refusal.h"
#include "daemon/core/shared_limits.h"
#include "probe/disk.h"

/* The limit at which the probe ended a budget, or -1. */
static int fatal_limit(const struct budget *budget)
{
    uint32_t ending = SHARED_LOAD(budget->ending);

    return ending && ending <= LIMIT_COUNT ? (int)ending - 1 : -1;
}

/* Each limit that was reached and ended nothing is reported once. */
static void report_survived(struct session *session, struct call *call, struct job *job, uint32_t bits)
{
    struct limits limits = job ? job_limits(job) : call->facts.limits;

    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!(bits & 1U << limit))
            continue;

        struct breach breach = breach_make(limit, BREACH_CALL, &limits);
        bool enforced = limits_enforce(&limits, breach.resource);

        session_report_limit(session, call, job, &breach,
                             enforced ? LIMIT_ACTION_REFUSE : LIMIT_ACTION_OBSERVE);
        if (enforced && call)
            call_note(call, breach_refusal_text(&breach, job ? job_title(job) : call->facts.tool));
        else if (enforced)
            job_note(job, breach_refusal_text(&breach, job_title(job)));
    }
    if (bits && call)
        (void)call_save(call);
}

/* The limits of `budget` that were reached, other than the fatal one, and are not yet in `reported`. */
static uint32_t take_survived(const struct budget *budget, uint32_t *reported)
{
    uint32_t hit = SHARED_LOAD(budget->hit) & ~REFUSAL_MASK;
    int fatal = fatal_limit(budget); /* the probe sets this before the bit, so it is read after the bit */
    uint32_t fresh = hit & ~*reported & ~(fatal < 0 ? 0 : 1U << fatal);

    *reported |= fresh;
    return fatal < 0 || budget->limits.refuse ? fresh : fresh & budget->limits.observed;
}

void review_call(struct call *call)
{
    if (!call->budget)
        return;
    report_survived(call->session, call, NULL, take_survived(call->budget, &call->reported));

    int fatal = fatal_limit(call->budget);

    if (fatal >= 0) {
        struct breach breach = breach_make(fatal, BREACH_CALL, &call->facts.limits);

        call_stop(call, NULL, &breach);
    }
}

void review_job(struct job *job)
{
    uint32_t survived = take_survived(job->budget, &job->reported);
    int fatal = fatal_limit(job->budget);

    job->review_is_due = false;
    if (job->call) {
        /* Each program of an agent's command is reported for itself, and the call does not repeat it. */
        survived &= job->budget->job.part == PART_PROGRAM ? ~0U : ~job->call->reported;
        job->call->reported |= survived;
    }
    if (survived)
        report_survived(job->session, job->call, job, survived);
    if (fatal >= 0) {
        struct limits limits = job_limits(job);
        struct breach breach = job->budget->job.limit_budget
                                   ? shared_limit_breach(job, job->budget->job.limit_budget, fatal)
                                   : breach_make(fatal, BREACH_CALL, &limits);

        job_stop(job, &breach);
    }
    if (job->call)
        review_call(job->call);
    refusal_review(job);
}

static bool exceeds(const struct budget *budget, const struct budget *job, enum meter meter)
{
    int64_t max = budget->limits.max[meter];

    if (max == BUDGET_UNLIMITED)
        return false;
    if (meter == METER_CPU)
        return budget_use(budget, meter) > max * 1000;
    /* Under `refuse` the next fork is stopped, and those that got through stay. */
    if (budget->limits.refuse && meter != METER_MEMORY)
        return false;
    return budget_use(budget, meter) > max || job->peak[meter] > max;
}

static bool exceeds_disk(const struct probe *probe, const struct budget *budget)
{
    int64_t max = (int64_t)budget_disk(probe, budget)->limits.max;

    return max && disk_written(probe, budget) > max;
}

static void mark(struct budget *budget, uint32_t limit)
{
    if (!(budget->limits.observed & 1U << limit))
        __sync_bool_compare_and_swap(&budget->ending, 0, limit + 1);
    __sync_fetch_and_or(&budget->hit, 1U << limit);
}

/* Marks each limit of `budget` that has been passed. Returns whether there was any. */
static bool mark_passed(struct budget *budget, const struct job *job)
{
    bool passed = exceeds_disk(job->session->daemon->probe, budget);

    if (passed)
        mark(budget, LIMIT_DISK_WRITES);
    for (uint32_t meter = 0; meter <= METER_CPU; meter++) {
        if (!exceeds(budget, job->budget, meter))
            continue;
        mark(budget, meter);
        passed = true;
    }
    return passed;
}

void review_attributed(struct job *job)
{
    SHARED_STORE(job->budget->job.limits_deferred_until, 0);
    /* The call's budget is checked too, because a listed program runs outside it until it has been
     * attributed. */
    if (!mark_passed(job_own_budget(job), job) &&
        !(job->call && job_has_own_limits(job) && mark_passed(job->call->budget, job)))
        return;
    job->review_is_due = job->session->reviews_are_due = true;
    session_touch(job->session);
}

void review_due_jobs(struct session *session)
{
    struct job *job;

    if (!session->reviews_are_due)
        return;
    session->reviews_are_due = false;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->review_is_due)
            review_job(job);
    }
}

void review_before_reply(struct call *call)
{
    struct session *session = call->session;
    struct job *job;

    if (!session->budget)
        return;
    probe_events_catch_up(session->daemon);
    if (call->jobs || call->candidacies) {
        TAILQ_FOREACH(job, &session->jobs, link) {
            if (job->call == call || job->evidence == EVIDENCE_SHARED)
                review_job(job);
        }
    }
    PUBLISH(session->daemon, call_replying, call);
    review_call(call);
    shared_limit_review(session);
}
