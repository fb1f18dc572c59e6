#include "daemon/rules/spawn_timing.h"

#include <assert.h>
#include <string.h>

enum {
    MAX_TOOLS = 1024,
    LONGEST_TURN_MS = 1000,
    TURNS_TO_REGAIN_TRUST = 32,
    CALLS_WITHOUT_SPAWN_TO_FORGET = 32,
};

struct tool_spawn_stats {
    bool spawns;
    bool spawns_late;             /* it has spawned after a reply */
    bool leaves_jobs;             /* a job has outlived a reply, so the next may also start after one */
    bool answered;                /* one of its calls has been answered */
    unsigned calls_without_spawn; /* calls in a row that cannot have started anything */
    unsigned distrust;            /* turns with a spawn that must pass before it is trusted again */
    uint64_t distrusted_in;       /* the number of the lesson that last took its trust away */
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

bool spawn_timing_tool_spawns(const struct call_facts *call)
{
    return call->turn.stats && call->turn.stats->spawns;
}

unsigned spawn_timing_quiet_calls(const struct spawn_timing *timing, const char *tool)
{
    const struct tool_spawn_stats *stats = table_get(&timing->stats_by_tool, tool, strlen(tool));

    return stats && !stats->spawns ? stats->calls_without_spawn : 0;
}

bool spawn_timing_may_outrank(const struct call_facts *call)
{
    return spawn_timing_tool_spawns(call) && call->turn.stats->spawns_late && !call->turn.owned_job;
}

bool spawn_timing_spawn_is_due(const struct call_facts *call)
{
    return spawn_timing_tool_spawns(call) &&
           (call->turn.stats->spawns_late || call->turn.stats->leaves_jobs) && !call->turn.spawned &&
           !call->ended;
}

/* Returns whether that is a change. */
static bool set_spawns(struct tool_spawn_stats *stats, bool spawns)
{
    if (!stats)
        return false;

    bool changed = stats->spawns != spawns;

    stats->calls_without_spawn = 0;
    stats->spawns = spawns;
    return changed;
}

void spawn_timing_close_turn(struct spawn_timing *timing, const struct session_calls *calls)
{
    if (!timing->turn.open)
        return;
    timing->turn.open = false;
    if (timing->turn.jobs < timing->turn.calls)
        return;
    for (struct call_facts *call = calls->in_flight; call; call = calls->next(call)) {
        if (call->turn.number != timing->turn.number)
            continue;
        call->turn.spawned = true;
        if (timing->turn.calls == 1 && call->turn.stats && call->turn.stats->distrust)
            call->turn.stats->distrust--;
    }
}

void spawn_timing_admit(struct spawn_timing *timing, const struct session_calls *calls,
                        struct call_facts *call, enum turn_entry entry)
{
    assert(!call->outcome);
    call->turn.stats = stats_of(timing, call->tool);
    if (entry == TURN_OWN) {
        spawn_timing_close_turn(timing, calls);
        timing->turn.number++;
        timing->turn.open = true;
        timing->turn.first_epoch = call->first_epoch;
        timing->turn.calls = timing->turn.jobs = 0;
    }
    if (entry != TURN_NONE && timing->turn.open) {
        call->turn.number = timing->turn.number;
        timing->turn.calls++;
    }
}

bool spawn_timing_answer(const struct call_facts *call, bool has_live_jobs)
{
    struct tool_spawn_stats *stats = call->turn.stats;

    if (!stats)
        return false;
    stats->answered = true;
    stats->leaves_jobs |= has_live_jobs && !call->ended;
    if (call->turn.was_candidate) {
        stats->calls_without_spawn = 0;
        return false;
    }
    return ++stats->calls_without_spawn == CALLS_WITHOUT_SPAWN_TO_FORGET && set_spawns(stats, false);
}

/* Whether a job that was forked outside the call's turn is unlikely to be its own. */
static bool is_accounted_for(const struct call_facts *call)
{
    const struct tool_spawn_stats *stats = call->turn.stats;

    if (!stats)
        return false;
    return stats->spawns ? call->turn.spawned && !stats->distrust : stats->answered;
}

static struct call_facts *turn_owner(const struct job_facts *job)
{
    struct call_facts *owner = NULL;

    for (size_t i = 0; i < job->candidate_count; i++) {
        if (job->candidates[i]->turn.number == job->turn->number)
            owner = job->candidates[i];
        else if (!is_accounted_for(job->candidates[i]))
            return NULL;
    }
    if (!owner || !owner->turn.stats || owner->turn.stats->distrust)
        return NULL;
    return job->born - owner->started <= LONGEST_TURN_MS ? owner : NULL;
}

void spawn_timing_set_owner(struct job_turn *job, struct call_facts *call)
{
    if (job->call)
        job->call->turn.live_jobs--;
    job->call = call;
    if (call)
        call->turn.live_jobs++;
}

void spawn_timing_fork(struct spawn_timing *timing, const struct job_facts *job)
{
    for (size_t i = 0; i < job->candidate_count; i++)
        job->candidates[i]->turn.was_candidate = true;
    if (!job->candidate_count || !timing->turn.open || !epoch_reached(job->epoch, timing->turn.first_epoch))
        return;
    job->turn->number = timing->turn.number;
    timing->turn.jobs++;
    if (timing->turn.calls == 1 && job->evidence == EVIDENCE_SHARED)
        spawn_timing_set_owner(job->turn, turn_owner(job));
}

/* A spawn of this tool fell outside its call's turn, so others may have fallen into the wrong turn. Returns
 * whether the tool was trusted until now. */
static bool distrust(const struct spawn_timing *timing, struct tool_spawn_stats *stats)
{
    if (!stats)
        return false;

    bool was_trusted = !stats->distrust;

    stats->distrust = TURNS_TO_REGAIN_TRUST;
    if (was_trusted)
        stats->distrusted_in = timing->lessons;
    return was_trusted;
}

bool spawn_timing_doubts_turn(const struct spawn_timing *timing, const struct job_facts *job)
{
    assert(timing->lessons);
    for (size_t i = 0; job->turn->call && i < job->candidate_count; i++) {
        const struct tool_spawn_stats *stats = job->candidates[i]->turn.stats;

        if (stats && stats->distrusted_in == timing->lessons)
            return true;
    }
    return false;
}

static struct spawn_lesson learn_from_owned(const struct spawn_timing *timing, const struct job_facts *job)
{
    struct call_facts *call = job->call;
    struct tool_spawn_stats *stats = call->turn.stats;
    struct spawn_lesson lesson = {.now_spawns = set_spawns(stats, true) ? call : NULL};
    bool after_reply = call->outcome && epoch_reached(job->epoch, call->last_epoch);
    bool outside_turn = call->turn.number && call->turn.number != job->turn->number;

    call->turn.spawned = true;
    /* With a tool that spawns late, the job of a call that was merely alone may be an earlier call's. */
    if (job->evidence == EVIDENCE_MATCH || !stats || !stats->spawns_late)
        call->turn.owned_job = true;
    if (after_reply && stats)
        stats->spawns_late = true;
    /* The turn of a lone call never ends, but a job that follows another shows that the tool waited. */
    if (after_reply || outside_turn || call->turn.outlived_job)
        lesson.trust_lost = distrust(timing, stats);
    return lesson;
}

static struct spawn_lesson learn_from_shared(const struct spawn_timing *timing, const struct job_facts *job)
{
    const struct call_facts *first = job->candidates[0];
    struct spawn_lesson lesson = {0};
    bool one_tool = true;
    bool expected = false; /* some candidate has yet to spawn */

    for (size_t i = 0; i < job->candidate_count; i++) {
        one_tool &= job->candidates[i]->turn.stats == first->turn.stats;
        expected |= !is_accounted_for(job->candidates[i]) && !job->candidates[i]->turn.spawned;
    }
    if (one_tool && set_spawns(first->turn.stats, true))
        lesson.now_spawns = first;
    /* A job outside every turn casts doubt on the paced candidates that have yet to spawn. If no spawn was
     * expected at all, it casts doubt on every paced candidate. */
    for (size_t i = 0; !job->turn->number && i < job->candidate_count; i++) {
        const struct call_facts *call = job->candidates[i];

        if (call->turn.number && (!expected || !call->turn.spawned))
            lesson.trust_lost |= distrust(timing, call->turn.stats);
    }
    return lesson;
}

struct spawn_lesson spawn_timing_learn(struct spawn_timing *timing, const struct job_facts *job)
{
    if (job->turn->learned)
        return (struct spawn_lesson){0};
    job->turn->learned = true;
    timing->lessons++;
    if (job->call)
        return learn_from_owned(timing, job);
    return job->candidate_count ? learn_from_shared(timing, job) : (struct spawn_lesson){0};
}

void spawn_timing_job_ended(const struct job_facts *job)
{
    if (job->call)
        job->call->turn.outlived_job = true;
}
