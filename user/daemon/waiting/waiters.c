#include "daemon/waiting/waiters.h"

#include <sys/param.h>

#include "daemon/waiting/freezer.h"

enum {
    STARTING_MS = 200, /* a call that has no process by then is not expected to start one */
    QUIET_AFTER_MS = 10000,
};

/* As wait_budget_of() in the probe. */
static const struct budget *budget_of(const struct job *job)
{
    if (!job->live || job->budget->job.is_server || job->budget->job.helper)
        return NULL;
    if (job->call)
        return job->call->budget;
    return job->evidence == EVIDENCE_SHARED || job_has_own_limits(job) ? job->budget : NULL;
}

struct waiter *waiters_find(const struct table *waiters, const struct job *job)
{
    const struct budget *budget = job ? budget_of(job) : NULL;

    return budget ? table_get(waiters, &budget->serial, sizeof(budget->serial)) : NULL;
}

static bool awaits_reply(const struct job *job)
{
    if (job->call)
        return !job->call->facts.outcome;
    for (size_t i = 0; i < job->candidate_count; i++) {
        if (!job->candidates[i]->outcome)
            return true;
    }
    /* An agent's command becomes a call as soon as its name is known. */
    return job_has_own_limits(job);
}

static struct waiter *add_waiter(struct table *waiters, const struct job *job, int64_t now)
{
    struct waiter *waiter = memory_new(1, sizeof(*waiter));

    waiter->budget = budget_of(job);
    waiter->serial = waiter->budget->serial;
    waiter->began = job->budget->job.born;
    waiter->reviewed_at = now;
    table_put(waiters, &waiter->serial, sizeof(waiter->serial), waiter);
    return waiter;
}

void waiter_set_overdue(struct waiter *waiter, const struct level *level)
{
    waiter->overdue = level;
    waiter->overdue_serial = level->serial;
    for (; waiter->plan.level != level->plan.above; waiter->plan.level = waiter->plan.level->above)
        level_of(waiter->plan.level)->has_overdue = true;
}

static void take_first_job(struct waiter *waiter, struct job *job, struct wait_level *level)
{
    struct limits limits = job->call ? job->call->facts.limits : job_limits(job);

    waiter->job = job;
    waiter->can_freeze = true;
    waiter->is_exempt =
        job->session->phase != SESSION_OPEN || budget_ending(job->session->daemon->probe, waiter->budget);
    waiter->overdue = NULL;
    waiter->plan.level = level;
    for (; level; level = level->above) {
        if (level_of(level)->serial == waiter->overdue_serial)
            waiter_set_overdue(waiter, level_of(level));
    }
    waiter->plan.awaits_reply = awaits_reply(job) && !waiter->is_exempt && !waiter->has_lost_place;
    levels_read_call(job->session, &limits, &waiter->plan);
}

static void take_job(struct table *waiters, struct job *job, struct wait_level *level, int64_t now)
{
    struct waiter *waiter = waiters_find(waiters, job) ?: add_waiter(waiters, job, now);

    if (!waiter->job)
        take_first_job(waiter, job, level);
    waiter->can_freeze &= freezer_can_freeze(job);
    /* A job with a fence inside it holds a server. The calls of that fence wait in its place. */
    if (job->inner_sessions) {
        waiter->is_exempt = true;
        waiter->plan.level = NULL;
    }
}

static bool is_starting(const struct call *call, int64_t now)
{
    return !call->has_run && !call->facts.shares && now - call->facts.started <= STARTING_MS;
}

void waiters_count_starting(struct table *levels, const struct daemon *daemon, int64_t now)
{
    const struct session *session;
    const struct call *call;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        TAILQ_FOREACH(call, &session->in_flight, link) {
            if (is_starting(call, now))
                levels_count_starting(levels_find(levels, session), session, &call->facts.limits);
        }
    }
}

static bool begin_round(void *item, void *context)
{
    struct waiter *waiter = item;
    int64_t now = *(const int64_t *)context;

    waiter->paused_ms[waiter->paused_level_kind] += waiter->plan.wanted ? now - waiter->reviewed_at : 0;
    waiter->reviewed_at = now;
    /* The probe has an entry for each process that it has stopped, and none for those that are frozen. */
    if (!waiter->is_frozen)
        waiter->plan.wanted = 0;
    waiter->job = NULL;
    waiter->asks_to_freeze = false;
    return true;
}

void waiters_collect(struct table *waiters, struct table *levels, const struct daemon *daemon, int64_t now)
{
    const struct session *session;
    const struct call *call;
    struct job *job;

    table_filter(waiters, begin_round, &now);
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (!levels_bind(session))
            continue;
        TAILQ_FOREACH(call, &session->in_flight, link) {
            if (is_starting(call, now))
                (void)levels_find(levels, session);
        }
        TAILQ_FOREACH(job, &session->jobs, link) {
            if (budget_of(job))
                take_job(waiters, job, levels_find(levels, session), now);
        }
    }
}

struct listing {
    int64_t now;
    struct buffer *ordered;
    struct buffer *gone;
};

static bool list_waiter(void *item, void *context)
{
    struct waiter *waiter = item;
    const struct listing *listing = context;
    int64_t use[WAIT_METERS];

    buffer_add(waiter->job ? listing->ordered : listing->gone, (const void *)&item, sizeof(item));
    if (!waiter->job)
        return false;
    levels_read_use(waiter->budget, use);
    wait_measure(&waiter->plan, use, listing->now,
                 MIN(QUIET_AFTER_MS, levels_shortest_wait(waiter->plan.level) / 2));
    return true;
}

static int compare_ages(const void *a, const void *b)
{
    const struct waiter *one = *(const struct waiter *const *)a;
    const struct waiter *other = *(const struct waiter *const *)b;

    if (one->began != other->began)
        return one->began < other->began ? -1 : 1;
    return (int32_t)(one->serial - other->serial);
}

void waiters_list(struct table *waiters, int64_t now, struct buffer *ordered, struct buffer *gone)
{
    table_filter(waiters, list_waiter, &(struct listing){now, ordered, gone});
    if (ordered->length)
        qsort(ordered->data, ordered->length / sizeof(void *), sizeof(void *), compare_ages);
}
