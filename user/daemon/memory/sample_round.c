#include "daemon/memory/sample_round.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/probe_events.h"
#include "daemon/memory/levels.h"
#include "daemon/memory/measured_limit.h"

enum {
    TURN_US = 5000,
};

/* Its data on a session is not NULL once that has been warned of a process whose memory cannot be read. */
extern struct feature memory_feature;

/* Shares shift while they are read one by one, so their sum can count a page more than once. The sum of the
 * lower of two readings does not. */
static void read_sample(const struct probe *probe, struct sample *sample)
{
    struct smaps now = {0};
    int r = smaps_read(probe, &sample->process, &now);

    sample->read_error = r == -ESRCH ? 0 : r;
    if (sample->read_error)
        now.share = now.exclusive = sample->process.charged * (getpagesize() / 1024);
    sample->smaps.share = MIN(sample->smaps.share, now.share);
    sample->smaps.exclusive = MIN(sample->smaps.exclusive, now.exclusive);
}

static void take_turn(void *task)
{
    struct sample_round *round = task;
    int64_t began = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
    int64_t until = clock_monotonic_us() + TURN_US;

    do
        read_sample(round->daemon->probe, &round->list.samples[round->next++]);
    while (round->next < round->list.count && clock_monotonic_us() < until);
    round->cost_us += clock_read_us(CLOCK_THREAD_CPUTIME_ID) - began;
}

/* The sample's job. NULL if that is over, or if its limits are deferred until its call is known. */
static struct job *job_of(const struct sample_round *round, const struct sample *sample)
{
    struct job *job = round->daemon->jobs[sample->process.job];

    return job && job->live && job->serial == sample->serial && !job->budget->job.limits_deferred_until
               ? job
               : NULL;
}

/* Returns whether any limit or peak is exceeded. */
static bool sum_up(const struct sample_round *round, int64_t *tally)
{
    const struct probe *probe = round->daemon->probe;
    CLEANUP(freep) int64_t *largest = memory_new(probe->slots, sizeof(int64_t));
    const struct sample *end = round->list.samples + round->list.count;
    int64_t page = getpagesize() / 1024;

    for (const struct sample *sample = round->list.samples; sample < end; sample++) {
        bool with_server = sample->process.from_server && !sample->process.execed;
        int64_t own = with_server ? sample->smaps.exclusive : sample->smaps.share;

        if (!job_of(round, sample))
            continue;
        levels_add(probe, tally, sample->process.job, own / page, sample->smaps.share / page);
        /* Processes that cannot be read may all map one segment. */
        if (sample->read_error)
            levels_add_largest(probe, tally, largest, sample->process.job,
                               sample->process.shared / SHARED_ASSUMED_MAPPINGS);
    }
    for (const struct sample *sample = round->list.samples; sample < end; sample++) {
        const struct job *job = job_of(round, sample);

        if (job &&
            (levels_are_over(probe, tally, sample->process.job) ||
             tally[budget_index(probe, job_own_budget(job))] > job_own_budget(job)->peak[METER_MEMORY]))
            return true;
    }
    return false;
}

static void warn_of_unreadable(const struct sample_round *round)
{
    const struct sample *end = round->list.samples + round->list.count;

    for (const struct sample *sample = round->list.samples; sample < end; sample++) {
        const struct job *job = sample->read_error && sample->near_limit ? job_of(round, sample) : NULL;
        bool denied = sample->read_error == -EACCES || sample->read_error == -EPERM;

        if (!job || FEATURE_DATA(job->session, memory_feature))
            continue;
        FEATURE_DATA(job->session, memory_feature) = job->session;
        session_notice(
            job->session,
            "the memory limit may miss shared and copied pages: the daemon cannot read the memory use "
            "of process %u: %s%s",
            sample->process.pid, strerror(-sample->read_error),
            denied ? "; give the daemon CAP_SYS_PTRACE" : "");
    }
}

/* Returns whether the budget was over its limit. */
static bool mark(const struct probe *probe, struct budget *budget, const int64_t *tally)
{
    int64_t pages = tally[budget_index(probe, budget)];
    bool over = measured_limit_over(budget, pages);

    measured_limit_mark(budget, pages);
    return over;
}

static void enforce(struct daemon *daemon, const int64_t *tally)
{
    struct session *session;
    struct job *job;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        TAILQ_FOREACH(job, &session->jobs, link) {
            bool over = mark(daemon->probe, job_own_budget(job), tally);

            if (job->call && job_has_own_limits(job) && !over)
                over = mark(daemon->probe, job->call->budget, tally);
            if (over)
                review_job(job);
        }
    }
    measured_limit_relieve(daemon, tally);
}

/* Returns false if the samples must be read again, to confirm them. */
static bool judge(struct sample_round *round)
{
    CLEANUP(freep) int64_t *tally = memory_new(round->daemon->probe->slots, sizeof(int64_t));

    probe_events_catch_up(round->daemon);
    warn_of_unreadable(round);
    if (!sum_up(round, tally))
        return true;
    if (round->confirming) {
        enforce(round->daemon, tally);
        return true;
    }
    round->confirming = true;
    round->next = 0;
    return false;
}

static void on_turn_taken(void *task, bool abandoned)
{
    struct sample_round *round = task;

    if (!abandoned && (round->next < round->list.count || !judge(round))) {
        worker_submit(round->worker, take_turn, on_turn_taken, round);
        return;
    }
    free(round->list.samples);
    round->list = (struct sample_list){0};
    if (!abandoned)
        round->ended(round);
}

void sample_round_begin(struct sample_round *round, const struct sample *samples, size_t count)
{
    round->list = (struct sample_list){memory_new(count, sizeof(*samples)), count};
    memcpy(round->list.samples, samples, count * sizeof(*samples));
    round->next = 0;
    round->confirming = false;
    round->cost_us = 0;
    worker_submit(round->worker, take_turn, on_turn_taken, round);
}
