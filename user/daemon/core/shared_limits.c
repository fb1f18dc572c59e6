#include "daemon/core/shared_limits.h"

#include <sys/param.h>

#include "base/clock.h"
#include "daemon/attach/attachment.h"
#include "daemon/containers/container.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/probe_events.h"
#include "daemon/report/audit_events.h"
#include "daemon/rules/victim.h"

enum {
    REARM_DELAY = 100, /* time for a victim to die, before the next is chosen */
};

/* One budget of several calls. */
struct http_server {
    struct daemon *daemon;
    struct session *session; /* NULL for the host */
    struct budget *budget;
    struct pressure *pressure;
    enum breach_level level;
    const int64_t *tally;        /* NULL: the probe's meters alone */
    struct container *container; /* for a sandbox */
};

struct contenders {
    struct contender *items;
    size_t count;
};

static struct http_server host_site(struct daemon *daemon)
{
    return (struct http_server){daemon, NULL, budget_at(daemon->probe, BUDGET_HOST), &daemon->pressure, BREACH_HOST,
                         NULL,   NULL};
}

static struct http_server session_site(struct session *session)
{
    return (struct http_server){
        session->daemon, session, session->budget, &session->pressure, BREACH_SESSION, NULL, NULL};
}

static struct http_server pool_site(struct session *session)
{
    return (struct http_server){session->daemon, session, session->pool, &session->pool_pressure,
                         BREACH_SHARED,   NULL,    NULL};
}

static struct http_server sandbox_site(struct container *container)
{
    struct session *session = container->job->session;
    struct budget *budget = budget_at(session->daemon->probe, container->job->budget->job.sandbox);

    return (struct http_server){session->daemon, session, budget,   &container->pressure,
                         BREACH_SANDBOX,  NULL,    container};
}

static struct allowance http_server_allowance(const struct http_server *site)
{
    if (site->container)
        return job_allowance(site->container->job);

    struct allowance allowance = site->session ? site->session->allowance : site->daemon->host;

    if (site->level == BREACH_SHARED)
        intake_pool_allowance(site->session, &allowance);
    return allowance;
}

struct breach pressure_breach(const struct job *job, uint32_t index, int limit)
{
    struct daemon *daemon = job->session->daemon;
    const struct container *container = job->budget->job.sandbox == index ? container_around(job) : NULL;

    if (container) {
        struct allowance allowance = job_allowance(container->job);

        return breach_make(limit, BREACH_SANDBOX, &allowance);
    }
    for (; job; job = job->session->outer) {
        if (budget_index(daemon->probe, job->session->budget) == index)
            return breach_make(limit, BREACH_SESSION, &job->session->allowance);
    }
    return breach_make(limit, BREACH_HOST, &daemon->host);
}

static int64_t measure(const struct http_server *site, const struct budget *budget, enum limit_kind limit)
{
    uint32_t idle = (uint32_t)(clock_monotonic() / 1000) - budget->busy_since;

    if (site->tally)
        return MAX(site->tally[budget_index(site->daemon->probe, budget)], budget_use(budget, METER_MEMORY));
    if (limit == LIMIT_SPAWN_RATE)
        return idle < 32 ? budget->busy >> idle : 0;
    if (limit == LIMIT_UNREAPED)
        return budget_use(budget, METER_UNREAPED);
    return budget_use(budget, limit == LIMIT_CAPACITY ? METER_PROCESSES : (enum meter)limit);
}

static void gather(const struct http_server *site, struct session *session, enum limit_kind limit,
                   struct contenders *all)
{
    size_t first = all->count;
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        /* At the host's limit a running server is let go, or other users' calls would pay for its size. */
        bool listed = !job->live || (job_is_immune(job) && site->level != BREACH_HOST) ||
                      (site->level == BREACH_SHARED && job->evidence != EVIDENCE_SHARED);

        /* Only what a call runs inside a sandbox counts there. */
        if (site->container)
            listed |= job->budget->job.sandbox != budget_index(site->daemon->probe, site->budget);
        for (size_t i = first; job->call && !site->container && i < all->count && !listed; i++)
            listed = ((struct job *)all->items[i].owner)->call == job->call;
        if (listed)
            continue;

        const struct budget *budget = job->call && !site->container ? job->call->budget : job->budget;

        all->items = memory_resize(all->items, all->count + 1, sizeof(*all->items));
        all->items[all->count++] = (struct contender){
            .use = measure(site, budget, limit),
            .ending = budget_ending(site->daemon->probe, budget),
            .serves = job->budget->job.serves,
            .owner = job,
            .user = session->uid,
        };
    }
}

static void end_largest(const struct http_server *site, const struct breach *breach)
{
    struct contenders all = {0};
    struct session *session;

    TAILQ_FOREACH(session, &site->daemon->sessions, link) {
        bool counted = !session->outer && !seizure_only_watches(session);

        if (site->container || (site->session ? session == site->session : counted))
            gather(site, session, breach->limit, &all);
    }

    int64_t max = breach->limit < LIMIT_SETTABLE ? site->budget->limits.max[breach->limit] : UNREAPED_SLACK;
    int64_t total = measure(site, site->budget, breach->limit);
    int64_t staying = total;

    for (size_t i = 0; i < all.count; i++)
        staying -= all.items[i].ending ? all.items[i].use : 0;

    /* The pool stops no fork, so only real excess counts, and not that of jobs which are already dying. */
    bool over = site->level != BREACH_SHARED || staying > max;
    const struct contender *victim =
        over ? victim_choose(breach->limit, total, max, all.items, all.count) : NULL;

    if (victim)
        job_stop(victim->owner, breach);
    free(all.items);
}

static void report_observed(const struct http_server *site, struct session *session, const struct breach *breach)
{
    if (!(site->pressure->logged & 1U << breach->limit))
        record_limit(session, NULL, NULL, breach, "observe");
    site->pressure->logged |= 1U << breach->limit;
}

/* A fork that the limit refused is told with its job: see refusal.h. */
static void relieve(const struct http_server *site, struct session *witness, enum limit_kind limit)
{
    struct allowance allowance = http_server_allowance(site);
    struct breach breach = breach_make(limit, site->level, &allowance);
    bool refuses = site->budget->limits.refuse && limit != LIMIT_MEMORY && limit != LIMIT_UNREAPED;

    if (site->budget->limits.observed & 1U << limit)
        report_observed(site, witness, &breach);
    else if (limit == LIMIT_CPU_TIME)
        session_stop(witness, &breach, NULL); /* used up for good: no call's end would give any back */
    else if (site->level == BREACH_SHARED || (!refuses && limit != LIMIT_CAPACITY))
        end_largest(site, &breach);
}

static void rearm(const struct http_server *site)
{
    struct budget *budget = site->budget;
    uint32_t again = site->pressure->handled & ~(uint32_t)budget->limits.observed;

    site->pressure->handled &= ~again;
    /* Use that stays over its limit raises no new event, so its bit stays set for the next review. */
    for (int meter = 0; meter < METER_CPU; meter++) {
        if (budget_use(budget, meter) > budget->limits.max[meter])
            again &= ~(1U << meter);
    }
    __sync_fetch_and_and(&budget->hit, ~again);
}

static void rearm_session(struct session *session)
{
    struct http_server sites[] = {pool_site(session), session_site(session)};

    rearm(&sites[0]);
    rearm(&sites[1]);
    pressure_review(session);
}

static void rearm_host(struct daemon *daemon)
{
    struct http_server site = host_site(daemon);

    rearm(&site);
    site.pressure->logged = 0;
    if (!TAILQ_EMPTY(&daemon->sessions))
        pressure_review(TAILQ_FIRST(&daemon->sessions));
}

static void rearm_sandbox(struct container *container)
{
    struct http_server site = sandbox_site(container);

    rearm(&site);
    site.pressure->logged = 0;
    pressure_review_sandbox(container->job);
}

DEFINE_CALLBACK(on_rearm_sandbox, rearm_sandbox)
DEFINE_CALLBACK(on_rearm_session, rearm_session)
DEFINE_CALLBACK(on_rearm_host, rearm_host)

static void review(struct http_server site, struct session *witness)
{
    struct pressure *pressure = site.pressure;
    uint32_t fresh = SHARED_LOAD(site.budget->hit) & ~pressure->handled;

    if (!fresh)
        return;
    pressure->handled |= fresh;
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (fresh & 1U << limit)
            relieve(&site, witness, limit);
    }
    if (!pressure->rearm && site.container)
        pressure->rearm = daemon_timer(site.daemon, on_rearm_sandbox, site.container);
    if (!pressure->rearm)
        pressure->rearm = site.session ? daemon_timer(site.daemon, on_rearm_session, site.session)
                                       : daemon_timer(site.daemon, on_rearm_host, site.daemon);
    evtimer_add(pressure->rearm, CLOCK_DELAY(REARM_DELAY));
}

void pressure_review(struct session *session)
{
    for (struct session *level = session; level; level = level->outer ? level->outer->session : NULL) {
        review(pool_site(level), level);
        review(session_site(level), level);
    }
    review(host_site(session->daemon), session);
}

void pressure_review_sandbox(struct job *job)
{
    struct container *container = container_around(job);

    if (container)
        review(sandbox_site(container), job->session);
}

void pressure_relieve_memory(struct session *witness, const struct budget *budget, const int64_t *tally)
{
    struct http_server site = budget == witness->pool ? pool_site(witness) : session_site(witness);

    if (budget->kind == BUDGET_TOP)
        site = host_site(witness->daemon);
    site.tally = tally;
    relieve(&site, witness, LIMIT_MEMORY);
}

void pressure_relieve_sandbox_memory(struct job *job, const int64_t *tally)
{
    struct container *container = container_around(job);

    if (!container)
        return;

    struct http_server site = sandbox_site(container);

    site.tally = tally;
    relieve(&site, job->session, LIMIT_MEMORY);
}

void pressure_release(struct pressure *pressure)
{
    daemon_event_free(TAKE(pressure->rearm));
}
