#include "daemon/sampler.h"

#include <sys/param.h>

#include "daemon/excess.h"
#include "daemon/holding.h"
#include "daemon/review.h"
#include "daemon/watch.h"
#include "daemon/worker.h"
#include "probe/footprint.h"
#include "util/clock.h"

enum {
    SHORTEST_PAUSE = 50,
    PAUSE_PER_COST = 20, /* so that sampling takes about a twentieth of one core at most */
};

struct sample {
    struct process process;
    uint32_t serial; /* of its job */
    struct footprint footprint;
};

struct sampler {
    struct daemon *daemon;
    struct worker *worker;
    struct event *timer;
    bool active; /* the timer is set, or a round is under way */

    /* The round, which belongs to the worker while that reads. */
    struct sample *samples;
    size_t count;
    bool confirming;
    int64_t cost; /* CPU time */
};

static bool runs_jobs(const struct session *session)
{
    const struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && !job->budget->job.serves)
            return true;
    }
    return false;
}

static void end_round(struct sampler *sampler)
{
    const struct session *session;

    free(TAKE(sampler->samples));
    sampler->count = 0;
    sampler->confirming = false;
    sampler->active = false;
    TAILQ_FOREACH(session, &sampler->daemon->sessions, link)
        sampler->active = sampler->active || runs_jobs(session);
    if (sampler->active)
        evtimer_add(sampler->timer, CLOCK_DELAY(MAX(SHORTEST_PAUSE, sampler->cost * PAUSE_PER_COST)));
}

/* Adds to the job's budget and all above it: `own` where only calls are summed, and `whole` elsewhere. */
static void tally_add(const struct probe *probe, int64_t *tally, uint32_t job, int64_t own, int64_t whole)
{
    const struct budget *budget = budget_at(probe, job);

    for (int depth = 0; budget && depth < BUDGET_MAX_DEPTH; depth++, budget = budget_parent(probe, budget))
        tally[budget_index(probe, budget)] +=
            budget->kind == BUDGET_SESSION || budget->kind == BUDGET_TOP ? whole : own;
}

/* Whether the job's budget, or one above it, is over its limit. */
static bool tally_over(const struct probe *probe, const int64_t *tally, uint32_t job)
{
    const struct budget *budget = budget_at(probe, job);

    for (int depth = 0; budget && depth < BUDGET_MAX_DEPTH; depth++, budget = budget_parent(probe, budget)) {
        if (excess_over(budget, tally[budget_index(probe, budget)]))
            return true;
    }
    return false;
}

/* Takes the processes under each budget that would be over its limit if none of them shared a page. */
static void choose(struct sampler *sampler, const struct roster *roster)
{
    const struct probe *probe = sampler->daemon->probe;
    CLEANUP(freep) int64_t *bounds = memory_new(probe->slots, sizeof(int64_t));
    const struct process *end = roster->processes + roster->count;

    for (const struct process *process = roster->processes; process < end; process++) {
        int64_t pages = process->baseline + process->charged + process->shared;

        tally_add(probe, bounds, process->job, pages, pages);
    }
    sampler->samples = memory_new(roster->count, sizeof(struct sample));
    for (const struct process *process = roster->processes; process < end; process++) {
        if (!process->lender && !process->surplus && tally_over(probe, bounds, process->job))
            sampler->samples[sampler->count++] =
                (struct sample){*process, budget_at(probe, process->job)->serial, {INT64_MAX, INT64_MAX}};
    }
}

/* Shares shift while they are read one by one, so their sum can count a page more than once. The sum of the
 * lower of two readings does not. */
static void read_samples(void *task)
{
    struct sampler *sampler = task;
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

    for (struct sample *sample = sampler->samples; sample < sampler->samples + sampler->count; sample++) {
        struct footprint now = footprint_read(sampler->daemon->probe, &sample->process);

        sample->footprint.share = MIN(sample->footprint.share, now.share);
        sample->footprint.exclusive = MIN(sample->footprint.exclusive, now.exclusive);
    }
    sampler->cost += clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
}

/* NULL if the job is over, or if its call is about to be decided. */
static struct job *job_of(const struct sampler *sampler, const struct sample *sample)
{
    struct job *job = sampler->daemon->jobs[sample->process.job];

    return job && job->live && job->serial == sample->serial && !job->budget->job.doubt_until ? job : NULL;
}

/* Returns whether any limit is exceeded. */
static bool sum_up(const struct sampler *sampler, int64_t *tally)
{
    const struct probe *probe = sampler->daemon->probe;
    const struct sample *end = sampler->samples + sampler->count;
    int64_t page = getpagesize() / 1024;

    for (const struct sample *sample = sampler->samples; sample < end; sample++) {
        bool with_server = sample->process.from_server && !sample->process.execed;
        int64_t own = with_server ? sample->footprint.exclusive : sample->footprint.share;

        if (job_of(sampler, sample))
            tally_add(probe, tally, sample->process.job, own / page, sample->footprint.share / page);
    }
    for (const struct sample *sample = sampler->samples; sample < end; sample++) {
        if (job_of(sampler, sample) && tally_over(probe, tally, sample->process.job))
            return true;
    }
    return false;
}

static void enforce(struct daemon *daemon, const int64_t *tally)
{
    struct session *session;
    struct job *job;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        TAILQ_FOREACH(job, &session->jobs, link) {
            struct budget *budget = job->call ? job->call->budget : job->budget;
            int64_t pages = tally[budget_index(daemon->probe, budget)];

            if (!excess_over(budget, pages))
                continue;
            excess_mark(budget, pages);
            review_job(job);
        }
    }
    excess_relieve(daemon, tally);
}

static void judge(void *task, bool abandoned)
{
    struct sampler *sampler = task;

    if (abandoned)
        return;

    CLEANUP(freep) int64_t *tally = memory_new(sampler->daemon->probe->slots, sizeof(int64_t));

    watch_catch_up(sampler->daemon);

    bool over = sum_up(sampler, tally);

    if (over && !sampler->confirming) {
        sampler->confirming = true;
        worker_submit(sampler->worker, read_samples, judge, sampler);
        return;
    }
    if (over)
        enforce(sampler->daemon, tally);
    end_round(sampler);
}

static void begin_round(struct sampler *sampler)
{
    CLEANUP(roster_release) struct roster roster = {0};
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

    holding_review(sampler->daemon);
    if (roster_read(sampler->daemon->probe, &roster) == 0)
        choose(sampler, &roster);
    sampler->cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    if (sampler->count)
        worker_submit(sampler->worker, read_samples, judge, sampler);
    else
        end_round(sampler);
}

DEFINE_CALLBACK(on_timer, begin_round)

struct sampler *sampler_new(struct daemon *daemon)
{
    struct sampler *sampler = memory_new(1, sizeof(*sampler));

    sampler->daemon = daemon;
    sampler->worker = worker_new(daemon->base);
    sampler->timer = daemon_timer(daemon, on_timer, sampler);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    worker_free(sampler->worker);
    event_free(sampler->timer);
    free(sampler->samples);
    free(sampler);
}

void sampler_wake(struct session *session)
{
    struct sampler *sampler = session->daemon->sampler;

    if (sampler->active || !runs_jobs(session))
        return;
    sampler->active = true;
    evtimer_add(sampler->timer, CLOCK_DELAY(SHORTEST_PAUSE));
}
