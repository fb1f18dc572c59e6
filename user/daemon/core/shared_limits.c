#include "daemon/core/shared_limits.h"

#include <sys/param.h>

#include "base/clock.h"
#include "daemon/core/rule_session.h"
#include "daemon/rules/new_job_target.h"
#include "daemon/rules/victim.h"

enum {
    REARM_DELAY_MS = 100, /* time for a victim to die, before the next is chosen */
};

/* A budget that several calls share. */
struct shared_limit {
    struct daemon *daemon;
    struct session *session; /* NULL for a user and for the host */
    struct user *user;       /* NULL unless it is a user's budget */
    struct budget *budget;
    struct shared_limit_state *state;
    enum breach_level level;
    const int64_t *tally;      /* see shared_limit_relieve_memory(); or NULL */
    struct job *sandbox_owner; /* NULL unless it is a sandbox budget */
};

struct job_snapshots {
    struct victim_job *items;
    size_t count;
    size_t room;
};

static struct shared_limit host_limit(struct daemon *daemon)
{
    return (struct shared_limit){
        .daemon = daemon,
        .budget = budget_at(daemon->probe, BUDGET_HOST),
        .state = &daemon->limit_state,
        .level = BREACH_HOST,
    };
}

static struct shared_limit user_limit(struct user *user)
{
    return (struct shared_limit){
        .daemon = user->daemon,
        .user = user,
        .budget = user->budget,
        .state = &user->limit_state,
        .level = BREACH_USER,
    };
}

static struct shared_limit session_limit(struct session *session)
{
    return (struct shared_limit){
        .daemon = session->daemon,
        .session = session,
        .budget = session->budget,
        .state = &session->limit_state,
        .level = BREACH_SESSION,
    };
}

static struct shared_limit pool_limit(struct session *session)
{
    return (struct shared_limit){
        .daemon = session->daemon,
        .session = session,
        .budget = session->pool,
        .state = &session->pool_limit_state,
        .level = BREACH_SHARED,
    };
}

static struct shared_limit sandbox_limit(struct job *owner)
{
    return (struct shared_limit){
        .daemon = owner->session->daemon,
        .session = owner->session,
        .budget = budget_at(owner->session->daemon->probe, owner->budget->job.container_budget),
        .state = &owner->sandbox_limit_state,
        .level = BREACH_SANDBOX,
        .sandbox_owner = owner,
    };
}

static struct limits limits_at(const struct shared_limit *shared)
{
    if (shared->sandbox_owner)
        return job_limits(shared->sandbox_owner);
    if (shared->user)
        return shared->user->limits;

    struct limits limits = shared->session ? shared->session->limits : shared->daemon->host;

    if (shared->level == BREACH_SHARED) {
        struct session_calls calls = call_lists(shared->session);

        new_job_pool_sum(&calls, &limits);
    }
    return limits;
}

struct breach shared_limit_breach(const struct job *job, uint32_t index, int limit)
{
    struct daemon *daemon = job->session->daemon;
    const struct job *owner = job->budget->job.container_budget == index ? job_sandbox_owner(job) : NULL;

    if (owner) {
        struct limits limits = job_limits(owner);

        return breach_make(limit, BREACH_SANDBOX, &limits);
    }
    for (; job; job = job->session->outer) {
        if (budget_index(daemon->probe, job->session->budget) == index)
            return breach_make(limit, BREACH_SESSION, &job->session->limits);
        if (budget_index(daemon->probe, job->session->user->budget) == index)
            return breach_make(limit, BREACH_USER, &job->session->user->limits);
    }
    return breach_make(limit, BREACH_HOST, &daemon->host);
}

static struct victim_usage read_usage(const struct shared_limit *shared, const struct budget *budget)
{
    const struct probe *probe = shared->daemon->probe;
    struct victim_usage usage = {.busy = budget->busy, .busy_since = budget->busy_since};

    for (int meter = 0; meter < METER_COUNT; meter++)
        usage.meters[meter] = budget_use(budget, meter);
    if (shared->tally)
        usage.meters[METER_MEMORY] =
            MAX(usage.meters[METER_MEMORY], shared->tally[budget_index(probe, budget)]);
    usage.ending = budget_ending(probe, budget);
    return usage;
}

static void snapshot_jobs(const struct shared_limit *shared, struct session *session, int limit,
                          struct job_snapshots *all)
{
    uint32_t index = budget_index(shared->daemon->probe, shared->budget);
    /* As budget_spares_server() in the probe. */
    bool spares_server = limit == LIMIT_MEMORY && rule_session_is_of_pod(session);
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (all->count == all->room) {
            all->room = 2 * all->room + 1;
            all->items = memory_resize(all->items, all->room, sizeof(*all->items));
        }
        all->items[all->count++] = (struct victim_job){
            .owner = job,
            .call = job->call,
            .user = session->user->uid,
            .live = job->live,
            .is_server = job_is_server(job),
            .immune = job_is_immune(job) || (spares_server && job_is_server(job)),
            .shared = job->evidence == EVIDENCE_SHARED,
            .in_container = job->budget->job.container_budget == index,
            .usage = read_usage(shared, job->budget),
        };
        if (job->call)
            all->items[all->count - 1].call_usage = read_usage(shared, job->call->budget);
    }
}

/* Whether jobs of this session can count against the limit. */
static bool counts_against(const struct shared_limit *shared, const struct session *session)
{
    /* A nested session counts as part of the job that it runs in. */
    if (shared->level > BREACH_SESSION)
        return !session->outer && !session->only_watches && (!shared->user || shared->user == session->user);
    /* Any session may run commands in a sandbox. */
    return shared->level == BREACH_SANDBOX || session == shared->session;
}

static void end_largest(const struct shared_limit *shared, const struct breach *breach)
{
    struct job_snapshots jobs = {0};
    struct session *session;

    TAILQ_FOREACH(session, &shared->daemon->sessions, link) {
        if (counts_against(shared, session))
            snapshot_jobs(shared, session, breach->limit, &jobs);
    }

    struct victim_limit limit = {
        .level = shared->level,
        .kind = breach->limit,
        .limits = shared->budget->limits,
        .usage = read_usage(shared, shared->budget),
    };
    const struct victim_job *victim = victim_find(&limit, jobs.items, jobs.count, clock_monotonic());

    if (victim)
        job_stop(victim->owner, breach);
    else
        log_debug("nothing has to end at the %s limit on %s", breach_level_name(breach->level),
                  resource_name(breach->resource));
    free(jobs.items);
}

static void report_observed(const struct shared_limit *shared, struct session *session,
                            const struct breach *breach)
{
    if (!(shared->state->logged & 1U << breach->limit))
        session_report_limit(session, NULL, NULL, breach, LIMIT_ACTION_OBSERVE);
    shared->state->logged |= 1U << breach->limit;
}

/* Acts on a limit that was reached. A fork that it refused is reported elsewhere: see refusal.h. */
static void relieve(const struct shared_limit *shared, struct session *reporting_session,
                    enum limit_kind limit)
{
    struct limits limits = limits_at(shared);
    struct breach breach = breach_make(limit, shared->level, &limits);

    switch (victim_action(shared->level, &shared->budget->limits, limit)) {
    case VICTIM_REPORT:
        report_observed(shared, reporting_session, &breach);
        break;
    case VICTIM_STOP_SESSION:
        session_stop(reporting_session, &breach, NULL);
        break;
    case VICTIM_END_LARGEST:
        if (limit != LIMIT_MEMORY || !ASK(shared->daemon, delays_memory_kill, shared->daemon, shared->budget,
                                          read_usage(shared, shared->budget).meters[METER_MEMORY]))
            end_largest(shared, &breach);
        break;
    case VICTIM_NONE:
        break;
    }
}

/* Lets the probe report the limits again that were acted on. */
static void rearm(const struct shared_limit *shared)
{
    struct budget *budget = shared->budget;
    uint32_t again = shared->state->handled & ~(uint32_t)budget->limits.observed;

    shared->state->handled &= ~again;
    /* Use that stays over its limit raises no new event, so its bit stays set for the next review. */
    for (int meter = 0; meter < METER_CPU; meter++) {
        if (budget_use(budget, meter) > budget->limits.max[meter])
            again &= ~(1U << meter);
    }
    __sync_fetch_and_and(&budget->hit, ~again);
}

static void rearm_session(struct session *session)
{
    struct shared_limit pool = pool_limit(session);
    struct shared_limit whole = session_limit(session);

    rearm(&pool);
    rearm(&whole);
    shared_limit_review(session);
}

static void rearm_host(struct daemon *daemon)
{
    struct shared_limit shared = host_limit(daemon);

    rearm(&shared);
    shared.state->logged = 0;
    if (!TAILQ_EMPTY(&daemon->sessions))
        shared_limit_review(TAILQ_FIRST(&daemon->sessions));
}

static void review_user(struct user *user);

static void rearm_user(struct user *user)
{
    struct shared_limit shared = user_limit(user);

    rearm(&shared);
    review_user(user);
}

static void rearm_sandbox(struct job *owner)
{
    struct shared_limit shared = sandbox_limit(owner);

    rearm(&shared);
    shared.state->logged = 0;
    shared_limit_review_sandbox(owner);
}

DEFINE_CALLBACK(on_rearm_sandbox, rearm_sandbox)
DEFINE_CALLBACK(on_rearm_session, rearm_session)
DEFINE_CALLBACK(on_rearm_user, rearm_user)
DEFINE_CALLBACK(on_rearm_host, rearm_host)

static void review(struct shared_limit shared, struct session *reporting_session)
{
    struct shared_limit_state *state = shared.state;
    uint32_t fresh = SHARED_LOAD(shared.budget->hit) & ~state->handled;

    if (!fresh)
        return;
    state->handled |= fresh;
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (fresh & 1U << limit)
            relieve(&shared, reporting_session, limit);
    }
    if (!state->rearm && shared.sandbox_owner)
        state->rearm = daemon_timer(shared.daemon, on_rearm_sandbox, shared.sandbox_owner);
    if (!state->rearm && shared.user)
        state->rearm = daemon_timer(shared.daemon, on_rearm_user, shared.user);
    if (!state->rearm)
        state->rearm = shared.session ? daemon_timer(shared.daemon, on_rearm_session, shared.session)
                                      : daemon_timer(shared.daemon, on_rearm_host, shared.daemon);
    evtimer_add(state->rearm, CLOCK_DELAY(REARM_DELAY_MS));
}

/* No session has to report for a user, whose limits are never only observed and never end a whole session. */
static void review_user(struct user *user)
{
    if (user->budget)
        review(user_limit(user), NULL);
}

void shared_limit_review(struct session *session)
{
    for (struct session *level = session; level; level = level->outer ? level->outer->session : NULL) {
        review(pool_limit(level), level);
        review(session_limit(level), level);
        if (!level->outer)
            review_user(level->user);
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

void shared_limit_relieve_user_memory(struct user *user, const int64_t *tally)
{
    struct shared_limit shared = user_limit(user);

    shared.tally = tally;
    relieve(&shared, NULL, LIMIT_MEMORY);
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

void shared_limit_release(struct shared_limit_state *state)
{
    event_release(TAKE(state->rearm));
}
