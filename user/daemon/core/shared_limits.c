#include "daemon/core/shared_limits.h"

#include <sys/param.h>

#include "base/clock.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/probe_events.h"
#include "daemon/rules/victim.h"

enum {
    REARM_DELAY = 100, /* time for a victim to die, before the next is chosen */
};

/* One budget of several calls. */
struct shared_limit {
    struct daemon *daemon;
    struct session *session; /* NULL for the host */
    struct budget *budget;
    struct shared_limit_state *limit_state;
    enum breach_level level;
    const int64_t *tally;      /* NULL: the probe's meters alone */
    struct job *sandbox_owner; /* NULL unless it is a sandbox budget */
};

struct victim_candidates {
    struct victim_candidate *items;
    size_t count;
};

static struct shared_limit host_limit(struct daemon *daemon)
{
    return (struct shared_limit){
        daemon, NULL, budget_at(daemon->probe, BUDGET_HOST), &daemon->limit_state, BREACH_HOST, NULL, NULL};
}

static struct shared_limit session_limit(struct session *session)
{
    return (struct shared_limit){
        session->daemon, session, session->budget, &session->limit_state, BREACH_SESSION, NULL, NULL};
}

static struct shared_limit pool_limit(struct session *session)
{
    return (struct shared_limit){session->daemon, session, session->pool, &session->pool_limit_state,
                                 BREACH_SHARED,   NULL,    NULL};
}

static struct shared_limit sandbox_limit(struct job *owner)
{
    struct session *session = owner->session;
    struct budget *budget = budget_at(session->daemon->probe, owner->budget->job.sandbox);

    return (struct shared_limit){session->daemon, session, budget, &owner->sandbox_limit_state,
                                 BREACH_SANDBOX,  NULL,    owner};
}

static struct limits limits_at(const struct shared_limit *shared)
{
    if (shared->sandbox_owner)
        return job_limits(shared->sandbox_owner);

    struct limits limits = shared->session ? shared->session->limits : shared->daemon->host;

    if (shared->level == BREACH_SHARED)
        new_job_pool_limits(shared->session, &limits);
    return limits;
}

struct breach shared_limit_breach(const struct job *job, uint32_t index, int limit)
{
    struct daemon *daemon = job->session->daemon;
    const struct job *owner = job->budget->job.sandbox == index ? job_sandbox_owner(job) : NULL;

    if (owner) {
        struct limits limits = job_limits(owner);

        return breach_make(limit, BREACH_SANDBOX, &limits);
    }
    for (; job; job = job->session->outer) {
        if (budget_index(daemon->probe, job->session->budget) == index)
            return breach_make(limit, BREACH_SESSION, &job->session->limits);
    }
    return breach_make(limit, BREACH_HOST, &daemon->host);
}

static int64_t measure(const struct shared_limit *shared, const struct budget *budget, enum limit_kind limit)
{
    uint32_t idle = (uint32_t)(clock_monotonic() / 1000) - budget->busy_since;

    if (shared->tally)
        return MAX(shared->tally[budget_index(shared->daemon->probe, budget)],
                   budget_use(budget, METER_MEMORY));
    if (limit == LIMIT_SPAWN_RATE)
        return idle < 32 ? budget->busy >> idle : 0;
    if (limit == LIMIT_UNREAPED)
        return budget_use(budget, METER_UNREAPED);
    return budget_use(budget, limit == LIMIT_CAPACITY ? METER_PROCESSES : (enum meter)limit);
}

static void gather(const struct shared_limit *shared, struct session *session, enum limit_kind limit,
                   struct victim_candidates *all)
{
    size_t first = all->count;
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        /* At the host's limit a running server is let go, or other users' calls would pay for its size. */
        bool listed = !job->live || (job_is_immune(job) && shared->level != BREACH_HOST) ||
                      (shared->level == BREACH_SHARED && job->evidence != EVIDENCE_SHARED);

        /* Only what a call runs inside a sandbox counts there. */
        if (shared->sandbox_owner)
            listed |= job->budget->job.sandbox != budget_index(shared->daemon->probe, shared->budget);
        for (size_t i = first; job->call && !shared->sandbox_owner && i < all->count && !listed; i++)
            listed = ((struct job *)all->items[i].owner)->call == job->call;
        if (listed)
            continue;

        const struct budget *budget = job->call && !shared->sandbox_owner ? job->call->budget : job->budget;

        all->items = memory_resize(all->items, all->count + 1, sizeof(*all->items));
        all->items[all->count++] = (struct victim_candidate){
            .use = measure(shared, budget, limit),
            .ending = budget_ending(shared->daemon->probe, budget),
            .is_server = job->budget->job.is_server,
            .owner = job,
            .user = session->uid,
        };
    }
}

static void end_largest(const struct shared_limit *shared, const struct breach *breach)
{
    struct victim_candidates all = {0};
    struct session *session;

    TAILQ_FOREACH(session, &shared->daemon->sessions, link) {
        bool counted = !session->outer && !session->only_watches;

        if (shared->sandbox_owner || (shared->session ? session == shared->session : counted))
            gather(shared, session, breach->limit, &all);
    }

    int64_t max = breach->limit < LIMIT_SETTABLE ? shared->budget->limits.max[breach->limit] : UNREAPED_SLACK;
    int64_t total = measure(shared, shared->budget, breach->limit);
    int64_t staying = total;

    for (size_t i = 0; i < all.count; i++)
        staying -= all.items[i].ending ? all.items[i].use : 0;

    /* The pool stops no fork, so only real excess counts, and not that of jobs which are already dying. */
    bool over = shared->level != BREACH_SHARED || staying > max;
    const struct victim_candidate *victim =
        over ? victim_choose(breach->limit, total, max, all.items, all.count) : NULL;

    if (victim)
        job_stop(victim->owner, breach);
    free(all.items);
}

static void report_observed(const struct shared_limit *shared, struct session *session,
                            const struct breach *breach)
{
    if (!(shared->limit_state->logged & 1U << breach->limit))
        session_report_limit(session, NULL, NULL, breach, LIMIT_ACTION_OBSERVE);
    shared->limit_state->logged |= 1U << breach->limit;
}

/* A fork that the limit refused is told with its job: see refusal.h. */
static void relieve(const struct shared_limit *shared, struct session *reporting_session,
                    enum limit_kind limit)
{
    struct limits limits = limits_at(shared);
    struct breach breach = breach_make(limit, shared->level, &limits);
    bool refuses = shared->budget->limits.refuse && limit != LIMIT_MEMORY && limit != LIMIT_UNREAPED;

    if (shared->budget->limits.observed & 1U << limit)
        report_observed(shared, reporting_session, &breach);
    else if (limit == LIMIT_CPU_TIME)
        session_stop(reporting_session, &breach,
                     NULL); /* used up for good: no call's end would give any back */
    else if (shared->level == BREACH_SHARED || (!refuses && limit != LIMIT_CAPACITY))
        end_largest(shared, &breach);
}

static void rearm(const struct shared_limit *shared)
{
    struct budget *budget = shared->budget;
    uint32_t again = shared->limit_state->handled & ~(uint32_t)budget->limits.observed;

    shared->limit_state->handled &= ~again;
    /* Use that stays over its limit raises no new event, so its bit stays set for the next review. */
    for (int meter = 0; meter < METER_CPU; meter++) {
        if (budget_use(budget, meter) > budget->limits.max[meter])
            again &= ~(1U << meter);
    }
    __sync_fetch_and_and(&budget->hit, ~again);
}

static void rearm_session(struct session *session)
{
    struct shared_limit sites[] = {pool_limit(session), session_limit(session)};

    rearm(&sites[0]);
    rearm(&sites[1]);
    shared_limit_review(session);
}

static void rearm_host(struct daemon *daemon)
{
    struct shared_limit shared = host_limit(daemon);

    rearm(&shared);
    shared.limit_state->logged = 0;
    if (!TAILQ_EMPTY(&daemon->sessions))
        shared_limit_review(TAILQ_FIRST(&daemon->sessions));
}

static void rearm_sandbox(struct job *owner)
{
    struct shared_limit shared = sandbox_limit(owner);

    rearm(&shared);
    shared.limit_state->logged = 0;
    shared_limit_review_sandbox(owner);
}

DEFINE_CALLBACK(on_rearm_sandbox, rearm_sandbox)
DEFINE_CALLBACK(on_rearm_session, rearm_session)
DEFINE_CALLBACK(on_rearm_host, rearm_host)

static void review(struct shared_limit shared, struct session *reporting_session)
{
    struct shared_limit_state *limit_state = shared.limit_state;
    uint32_t fresh = SHARED_LOAD(shared.budget->hit) & ~limit_state->handled;

    if (!fresh)
        return;
    limit_state->handled |= fresh;
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (fresh & 1U << limit)
            relieve(&shared, reporting_session, limit);
    }
    if (!limit_state->rearm && shared.sandbox_owner)
        limit_state->rearm = daemon_timer(shared.daemon, on_rearm_sandbox, shared.sandbox_owner);
    if (!limit_state->rearm)
        limit_state->rearm = shared.session ? daemon_timer(shared.daemon, on_rearm_session, shared.session)
                                            : daemon_timer(shared.daemon, on_rearm_host, shared.daemon);
    evtimer_add(limit_state->rearm, CLOCK_DELAY(REARM_DELAY));
}

void shared_limit_review(struct session *session)
{
    for (struct session *level = session; level; level = level->outer ? level->outer->session : NULL) {
        review(pool_limit(level), level);
        review(session_limit(level), level);
    }
    review(host_limit(session->daemon), session);
}

void shared_limit_review_sandbox(struct job *job)
{
    struct job *owner = job_sandbox_owner(job);

    if (owner)
        review(sandbox_limit(owner), job->session);
}

void shared_limit_relieve_memory(struct session *reporting_session, const struct budget *budget,
                                 const int64_t *tally)
{
    struct shared_limit shared =
        budget == reporting_session->pool ? pool_limit(reporting_session) : session_limit(reporting_session);

    if (budget->kind == BUDGET_KIND_HOST)
        shared = host_limit(reporting_session->daemon);
    shared.tally = tally;
    relieve(&shared, reporting_session, LIMIT_MEMORY);
}

void shared_limit_relieve_sandbox_memory(struct job *job, const int64_t *tally)
{
    struct job *owner = job_sandbox_owner(job);

    if (!owner)
        return;

    struct shared_limit shared = sandbox_limit(owner);

    shared.tally = tally;
    relieve(&shared, job->session, LIMIT_MEMORY);
}

void shared_limit_release(struct shared_limit_state *limit_state)
{
    event_release(TAKE(limit_state->rearm));
}
