/* Catches the memory that the probe's meter misses: pages copied on write, pages that only a forked child
 * still holds, and shared memory. This file decides when. A scan chooses the processes to read (sample.h),
 * and each group of them has rounds and pauses of its own (sample_round.h). Each scan also reads the cgroups
 * (cgroup_usage.h). */
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/core/job.h"
#include "daemon/memory/cgroup_usage.h"
#include "daemon/memory/levels.h"
#include "daemon/memory/sample_round.h"

enum {
    USUAL_PAUSE_MS = 50,
    SHORT_PAUSE_MS = 5,
    MAX_SKIPPED_PAUSE_MS = 5000, /* how far urgent work may get ahead of the usual pace */
    PAUSE_PER_COST = 20,         /* so that the scans, or one group, take a twentieth of one core at most */
    PAUSE_PER_SHARE = 8,         /* see pause_of_group() */
};

/* What the probe's reports of shared memory ask for. */
enum urgency {
    URGENCY_NONE,
    URGENCY_PEAK,  /* a call may be at a new peak */
    URGENCY_LIMIT, /* a budget may be over its limit */
};

/* Of the scans, or of one group's rounds. */
struct pace {
    int64_t ended_ms;  /* when the last one ended */
    int64_t pause_ms;  /* that its cost asks for */
    int64_t rested_ms; /* when the next would be due, had each so far been followed by its full pause */
};

struct group {
    struct sample_round round; /* first, so that it converts to the whole */
    struct pace pace;
    int64_t cost_us;    /* of its last round */
    enum urgency owed;  /* that of the scans which found it being read or in its pause */
    uint64_t last_scan; /* the number of the last scan that chose it */
};

struct sampler {
    struct daemon *daemon;
    struct worker *worker;
    struct event *timer;
    bool has_jobs;        /* at the last scan or since, a session has run more than its server */
    enum urgency urgency; /* since the last scan began */
    struct pace pace;
    struct table groups;    /* by the index of a budget */
    int64_t groups_cost_us; /* the sum of theirs */
    uint64_t scans;
    bool is_scanning;

    /* The scan, which belongs to the worker while `is_scanning`. */
    enum urgency scan_urgency;
    enum urgency scan_owed; /* the most that any group was owed */
    uint32_t *own_budgets;  /* see sample_choose() */
    struct sample_list chosen;
    int64_t scan_cost_us; /* CPU time */
};

extern struct feature memory_feature;

static struct sampler *sampler_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, memory_feature);
}

static bool runs_jobs(const struct session *session)
{
    const struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && !job->budget->job.is_server)
            return true;
    }
    return false;
}

static void pace_end(struct pace *pace, int64_t pause_us)
{
    pace->ended_ms = clock_monotonic();
    pace->pause_ms = pause_us / 1000;
    pace->rested_ms = MAX(pace->rested_ms, pace->ended_ms) + pace->pause_ms;
}

static int64_t pace_due(const struct pace *pace, enum urgency urgency)
{
    int64_t due = pace->ended_ms + pace->pause_ms;

    return urgency == URGENCY_LIMIT ? MIN(due, pace->rested_ms - MAX_SKIPPED_PAUSE_MS) : due;
}

static int64_t scan_due(const struct sampler *sampler, enum urgency urgency)
{
    return MAX(pace_due(&sampler->pace, urgency),
               sampler->pace.ended_ms + (urgency == URGENCY_NONE ? USUAL_PAUSE_MS : SHORT_PAUSE_MS));
}

static bool find_earliest_owed(void *item, void *earliest)
{
    const struct group *group = item;
    int64_t *due = earliest;

    if (group->owed != URGENCY_NONE && !group->round.list.count)
        *due = MIN(*due, MAX(pace_due(&group->pace, group->owed),
                             scan_due(sampler_of(group->round.daemon), group->owed)));
    return true;
}

static void schedule(struct sampler *sampler)
{
    if (sampler->is_scanning)
        return;

    int64_t due = sampler->has_jobs || sampler->urgency != URGENCY_NONE ? scan_due(sampler, sampler->urgency)
                                                                        : INT64_MAX;

    table_filter(&sampler->groups, find_earliest_owed, &due);
    daemon_set_deadline(sampler->timer, due, due == INT64_MAX ? RESOURCE_UNLIMITED : 0);
}

/* With many groups the pause is longer, so that all together take a quarter of a core at most: an eighth is
 * divided evenly, and an eighth by their costs. */
static int64_t pause_of_group(const struct sampler *sampler, int64_t cost_us)
{
    int64_t share_us = MIN((int64_t)sampler->groups.count * cost_us, sampler->groups_cost_us);

    return MAX(PAUSE_PER_COST * cost_us, PAUSE_PER_SHARE * share_us);
}

static void on_round_ended(struct sample_round *round)
{
    struct sampler *sampler = sampler_of(round->daemon);
    struct group *group = (struct group *)round;

    sampler->groups_cost_us += round->cost_us - group->cost_us;
    group->cost_us = round->cost_us;
    pace_end(&group->pace, pause_of_group(sampler, group->cost_us));
    if (group->owed != URGENCY_NONE)
        schedule(sampler);
}

/* Begins a round of these samples, unless their group is being read or has yet to rest. */
static void offer(struct sampler *sampler, const struct sample *samples, size_t count)
{
    struct group *group = table_get(&sampler->groups, &samples->group, sizeof(samples->group));

    if (!group) {
        group = memory_new(1, sizeof(*group));
        group->round = (struct sample_round){sampler->daemon, sampler->worker, .ended = on_round_ended};
        table_put(&sampler->groups, &samples->group, sizeof(samples->group), group);
    }
    /* Its processes may have been in another group at the last scan, and bring what that one is owed. */
    if (group->last_scan + 1 != sampler->scans)
        group->owed = MAX(group->owed, sampler->scan_owed);
    group->last_scan = sampler->scans;
    group->owed = MAX(group->owed, sampler->scan_urgency);
    if (group->round.list.count || clock_monotonic() < pace_due(&group->pace, group->owed))
        return;
    group->owed = URGENCY_NONE;
    sample_round_begin(&group->round, samples, count);
}

/* A group that the scan has not chosen is kept only for its round or its pause. */
static bool keep_group(void *item, void *context)
{
    struct sampler *sampler = context;
    struct group *group = item;

    if (group->last_scan == sampler->scans)
        return true;
    group->owed = URGENCY_NONE;
    if (group->round.list.count || clock_monotonic() < group->pace.rested_ms)
        return true;
    sampler->groups_cost_us -= group->cost_us;
    free(group);
    return false;
}

static void scan(void *task)
{
    struct sampler *sampler = task;
    int64_t began = clock_read_us(CLOCK_THREAD_CPUTIME_ID);

    sampler->chosen = sample_choose(sampler->daemon->probe, sampler->own_budgets);
    sampler->scan_cost_us += clock_read_us(CLOCK_THREAD_CPUTIME_ID) - began;
}

static void on_scanned(void *task, bool abandoned)
{
    struct sampler *sampler = task;
    CLEANUP(freep) struct sample *samples = sampler->chosen.samples;
    const struct session *session;

    free(TAKE(sampler->own_budgets));
    if (abandoned)
        return;
    for (size_t first = 0, end = 0; first < sampler->chosen.count; first = end) {
        while (end < sampler->chosen.count && samples[end].group == samples[first].group)
            end++;
        offer(sampler, samples + first, end - first);
    }
    table_filter(&sampler->groups, keep_group, sampler);
    pace_end(&sampler->pace, sampler->scan_cost_us * PAUSE_PER_COST);
    sampler->is_scanning = false;
    sampler->has_jobs = false;
    TAILQ_FOREACH(session, &sampler->daemon->sessions, link)
        sampler->has_jobs = sampler->has_jobs || runs_jobs(session);
    schedule(sampler);
}

static uint32_t *list_own_budgets(const struct daemon *daemon)
{
    uint32_t *budgets = memory_new(daemon->probe->slots, sizeof(*budgets));
    const struct session *session;
    const struct job *job;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        TAILQ_FOREACH(job, &session->jobs, link)
            budgets[budget_index(daemon->probe, job->budget)] =
                budget_index(daemon->probe, job_own_budget(job));
    }
    return budgets;
}

static bool find_most_owed(void *item, void *most)
{
    const struct group *group = item;
    enum urgency *owed = most;

    *owed = MAX(*owed, group->owed);
    return true;
}

static void begin_scan(struct sampler *sampler)
{
    int64_t began = clock_read_us(CLOCK_THREAD_CPUTIME_ID);

    sampler->is_scanning = true;
    sampler->scans++;
    cgroup_usage_review(sampler->daemon);
    sampler->scan_urgency = sampler->urgency;
    sampler->urgency = URGENCY_NONE;
    sampler->scan_owed = URGENCY_NONE;
    table_filter(&sampler->groups, find_most_owed, &sampler->scan_owed);
    if (sampler->scan_urgency != URGENCY_NONE || sampler->scan_owed != URGENCY_NONE)
        sampler->own_budgets = list_own_budgets(sampler->daemon);
    sampler->scan_cost_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID) - began;
    worker_submit(sampler->worker, scan, on_scanned, sampler);
}

DEFINE_CALLBACK(on_timer, begin_scan)

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct daemon *daemon = &services->daemon;
    struct sampler *sampler = memory_new(1, sizeof(*sampler));

    (void)options, (void)error;

    sampler->daemon = daemon;
    sampler->worker = worker_new(daemon->base);
    sampler->timer = daemon_timer(daemon, on_timer, sampler);
    FEATURE_DATA(daemon, memory_feature) = sampler;
    return 0;
}

static void release(struct services *services)
{
    struct sampler *sampler = sampler_of(&services->daemon);

    if (!sampler)
        return;
    worker_free(sampler->worker);
    event_free(sampler->timer);
    table_release(&sampler->groups, free);
    free(sampler);
}

/* Starts the sampling if the session runs more than its server. It stops when no session does. */
static void on_session_settled(struct session *session)
{
    struct sampler *sampler = sampler_of(session->daemon);

    if (sampler->has_jobs || !runs_jobs(session))
        return;
    sampler->has_jobs = true;
    sampler->pace.ended_ms = clock_monotonic();
    schedule(sampler);
}

/* A process of the job has grown, and maps this much shared memory. If that may take a budget past its limit
 * or its peak, a scan follows soon, also where only servers run. */
static void note_shared_memory(const struct job *job, int64_t pages)
{
    const struct probe *probe = job->session->daemon->probe;
    struct sampler *sampler = sampler_of(job->session->daemon);

    if (levels_may_be_over(probe, budget_index(probe, job->budget), NULL, pages))
        sampler->urgency = URGENCY_LIMIT;
    else if (sample_may_be_at_peak(job_own_budget(job), pages) && sampler->urgency == URGENCY_NONE)
        sampler->urgency = URGENCY_PEAK;
    else
        return;
    schedule(sampler);
}

static void on_other_probe_event(struct job *job, const struct probe_event *event, const char *data)
{
    (void)data;
    if (event->kind == EVENT_SHARED_MEMORY)
        note_shared_memory(job, event->output);
}

struct feature memory_feature = {
    .events.session_settled = on_session_settled,
    .events.call_replying = cgroup_usage_review_call,
    .events.job_idle = cgroup_usage_mark_job,
    .events.other_probe_event = on_other_probe_event,
    .start = start,
    .release = release,
};
