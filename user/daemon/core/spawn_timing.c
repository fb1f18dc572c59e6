#include "daemon/core/spawn_timing.h"

#include <sys/param.h>

#include "base/text.h"
#include "daemon/core/job.h"

enum {
    MAX_TOOLS = 1024,
    LONGEST_TURN = 1000,
    TURNS_TO_REGAIN_TRUST = 32,
    CALLS_WITHOUT_SPAWN_TO_FORGET = 32,
};

static struct tool_spawn_stats *stats_of(struct spawn_timing *timing, const char *tool)
{
    struct tool_spawn_stats *stats = table_get(&timing->stats_by_tool, tool, strlen(tool));

    if (!stats && timing->stats_by_tool.count < MAX_TOOLS) {
        stats = memory_new(1, sizeof(*stats));
        table_put(&timing->stats_by_tool, tool, strlen(tool), stats);
    }
    return stats;
}

void spawn_timing_release(struct spawn_timing *timing)
{
    table_release(&timing->stats_by_tool, free);
}

bool turn_tool_spawns(const struct call *call)
{
    return call->turn.stats && call->turn.stats->spawns;
}

bool turn_may_outrank(const struct call *call)
{
    return turn_tool_spawns(call) && call->turn.stats->spawns_late && !call->turn.owned_job;
}

bool turn_spawn_is_due(const struct call *call)
{
    return turn_tool_spawns(call) && (call->turn.stats->spawns_late || call->turn.stats->leaves_jobs) &&
           !call->turn.spawned && !call->ended;
}

static void set_spawning(const struct call *call, bool spawns)
{
    struct tool_spawn_stats *stats = call->turn.stats;

    if (!stats)
        return;
    stats->calls_without_spawn = 0;
    if (stats->spawns == spawns)
        return;
    stats->spawns = spawns;
    PUBLISH(call->session->daemon, tool_spawns, call->session, call->tool, spawns);
}

void turn_close(struct session *session)
{
    struct spawn_timing *timing = &session->timing;
    struct call *call;

    if (!timing->open)
        return;
    timing->open = false;
    if (timing->jobs < timing->calls)
        return;
    TAILQ_FOREACH(call, &session->in_flight, link) {
        if (call->turn.number != timing->number)
            continue;
        call->turn.spawned = true;
        if (timing->calls == 1 && call->turn.stats && call->turn.stats->distrust)
            call->turn.stats->distrust--;
    }
}

void turn_admit(struct call *call, const char *kind)
{
    struct spawn_timing *timing = &call->session->timing;

    call->turn.stats = stats_of(timing, call->tool);
    if (!kind)
        return;
    if (text_equal(kind, "own")) {
        turn_close(call->session);
        *timing = (struct spawn_timing){.stats_by_tool = timing->stats_by_tool,
                                        .number = timing->number + 1,
                                        .open = true,
                                        .first_epoch = call->first_epoch};
    }
    if (timing->open) {
        call->turn.number = timing->number;
        timing->calls++;
    }
}

void turn_answer(struct call *call)
{
    struct tool_spawn_stats *stats = call->turn.stats;

    if (!stats)
        return;
    stats->answered = true;
    stats->leaves_jobs |= call->live_jobs && !call->ended;
    if (call->turn.was_candidate)
        stats->calls_without_spawn = 0;
    else if (++stats->calls_without_spawn == CALLS_WITHOUT_SPAWN_TO_FORGET)
        set_spawning(call, false);
}

/* Whether a job that was forked outside the call's turn is unlikely to be its own. */
static bool is_accounted_for(const struct call *call)
{
    const struct tool_spawn_stats *stats = call->turn.stats;

    if (!stats)
        return false;
    return stats->spawns ? call->turn.spawned && !stats->distrust : stats->answered;
}

static struct call *turn_owner(const struct job *job)
{
    struct call *owner = NULL;

    for (size_t i = 0; i < job->candidate_count; i++) {
        if (job->candidates[i]->turn.number == job->turn.number)
            owner = job->candidates[i];
        else if (!is_accounted_for(job->candidates[i]))
            return NULL;
    }
    if (!owner || !owner->turn.stats || owner->turn.stats->distrust)
        return NULL;
    return (int64_t)(job->budget->job.born / 1000000) - owner->started <= LONGEST_TURN ? owner : NULL;
}

void turn_at_fork(struct job *job)
{
    struct spawn_timing *timing = &job->session->timing;

    for (size_t i = 0; i < job->candidate_count; i++)
        job->candidates[i]->turn.was_candidate = true;
    if (!job->candidate_count || !timing->open || (int32_t)(job->budget->job.epoch - timing->first_epoch) < 0)
        return;
    job->turn.number = timing->number;
    timing->jobs++;
    if (timing->calls == 1 && job->evidence == EVIDENCE_SHARED)
        turn_grant(job, turn_owner(job));
}

void turn_grant(struct job *job, struct call *call)
{
    job->turn.call = call;
    if (call)
        call->turn.live_jobs++;
}

void turn_revoke(struct job *job)
{
    if (job->turn.call)
        TAKE(job->turn.call)->turn.live_jobs--;
}

/* A spawn of this tool fell outside its call's turn, so others may have fallen into the wrong one. */
static void distrust(const struct call *call)
{
    struct tool_spawn_stats *stats = call->turn.stats;
    struct job *job;

    if (!stats)
        return;

    bool was_trusted = !stats->distrust;

    stats->distrust = TURNS_TO_REGAIN_TRUST;
    if (!was_trusted)
        return;
    TAILQ_FOREACH(job, &call->session->jobs, link) {
        for (size_t i = 0; job->turn.call && i < job->candidate_count; i++) {
            if (job->candidates[i]->turn.stats == stats)
                turn_revoke(job);
        }
    }
}

static void learn_from_owned(const struct job *job)
{
    struct call *call = job->call;
    bool after_reply = call->outcome && (int32_t)(job->budget->job.epoch - call->last_epoch) >= 0;

    set_spawning(call, true);
    call->turn.spawned = true;
    /* With a tool that spawns late, the job of a call that was merely alone may be an earlier call's. */
    if (job->evidence == EVIDENCE_MATCH || !call->turn.stats || !call->turn.stats->spawns_late)
        call->turn.owned_job = true;
    if (after_reply && call->turn.stats)
        call->turn.stats->spawns_late = true;
    /* A call that is alone has no end to its turn, but one job after another shows that it waited. */
    if (after_reply || call->turn.outlived_job ||
        (call->turn.number && call->turn.number != job->turn.number))
        distrust(call);
}

static void learn_from_shared(const struct job *job)
{
    bool one_tool = true;
    bool expected = false;

    for (size_t i = 0; i < job->candidate_count; i++) {
        one_tool &= job->candidates[i]->turn.stats == job->candidates[0]->turn.stats;
        expected |= !is_accounted_for(job->candidates[i]) && !job->candidates[i]->turn.spawned;
    }
    if (one_tool)
        set_spawning(job->candidates[0], true);
    for (size_t i = 0; !job->turn.number && i < job->candidate_count; i++) {
        const struct call *call = job->candidates[i];

        if (call->turn.number && (!expected || !call->turn.spawned))
            distrust(call);
    }
}

void turn_learn(struct job *job)
{
    if (job->turn.learned)
        return;
    job->turn.learned = true;
    if (job->call)
        learn_from_owned(job);
    else if (job->candidate_count)
        learn_from_shared(job);
}

void turn_retire(struct job *job)
{
    turn_learn(job);

    struct call *call = job->turn.call;

    if (job->call)
        job->call->turn.outlived_job = true;
    if (!call)
        return;
    for (int meter = 0; meter < METER_CPU; meter++)
        call->turn.peak[meter] = MAX(call->turn.peak[meter], job->budget->peak[meter]);
    call->turn.cpu_used += budget_use(job->budget, METER_CPU);
}
