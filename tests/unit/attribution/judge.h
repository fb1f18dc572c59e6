/* Judges what happens in a simulated session against the truth. It calls none of the rules and reads none of
 * their conclusions about tools: where a known limit depends on those, it follows the manual's words. */
#pragma once

#include <sys/param.h>

#include "world.h"

static const char *const known_limit_names[KNOWN_LIMIT_COUNT] = {
    [NO_EXCUSE] = "FAILURE",
    [LATE_WITHOUT_ARGUMENT] = "a late spawn shows no argument of its call",
    [LATE_NOT_GIVEN] = "the table of answered calls does not give a late spawn to its call",
    [LATE_ARGUMENT_SHARED] = "a late spawn also shows an argument of another call",
    [LATE_VARIABLE_INHERITED] = "a late spawn's variable was taken for the server's at an earlier job",
    [LATE_BEFORE_ARGV_IS_READ] = "a late spawn counts against the calls in flight until its argv is read",
    [ARGUMENT_OF_CALL_IN_FLIGHT] = "a job shows only the argument of another call in flight",
    [ARGUMENT_OF_ANSWERED_CALL] = "a job shows only the argument of an answered call that has had no job",
    [LARGEST_IN_POOL] = "the largest shared job ends for the excess of a smaller one",
};

static inline void report_harm(struct world *world, const struct sim_job *job, const char *harm,
                               enum known_limit why)
{
    note_job(world, job, "%s: %s", harm, known_limit_names[why]);
    if (why)
        world->tally->known[why]++;
    else
        world->tally->failures++;
}

static inline struct size true_limits(const struct world *world, const struct sim_call *call)
{
    return world->scenario->limits[call->plan->tool];
}

/* Whether all that the call starts would be too much, if it ran at the same time. */
static inline bool is_greedy(const struct world *world, const struct sim_call *call)
{
    struct size room = true_limits(world, call);

    for (int i = 0; i < MAX_SPAWNS; i++) {
        room.processes -= call->plan->spawns[i].size.processes;
        room.pages -= call->plan->spawns[i].size.pages;
    }
    return room.processes < 0 || room.pages < 0;
}

static inline bool was_cancelled(const struct sim_call *call)
{
    return call->plan->cancelled && call->state == CALL_ANSWERED;
}

static inline bool was_in_flight(const struct world *world, const struct sim_call *call,
                                 const struct sim_job *job)
{
    return job->in_flight_at_fork & 1U << call_number(world, call);
}

static inline bool has_argument(const struct sim_call *call, int argument)
{
    return argument && (call->plan->arguments[0] == argument || call->plan->arguments[1] == argument);
}

static inline bool shows_argument_of(const struct sim_job *job, const struct sim_call *call)
{
    return has_argument(call, job->plan->in_argv) || has_argument(call, job->plan->in_env);
}

/* The manual's table of answered calls. */
static inline bool table_gives(struct world *world, const struct sim_call *call, const struct sim_job *job)
{
    struct size limits = true_limits(world, call);
    bool same_tool = true;
    bool as_loose = true;

    if (call->state != CALL_ANSWERED || was_in_flight(world, call, job) || call->facts.stopped ||
        job->facts.born - call->facts.answered > CALL_MATCH_WINDOW_MS)
        return false;
    if (!job->in_flight_at_fork)
        return true;
    for (struct sim_call *other = world->calls; other < calls_end(world); other++) {
        if (!was_in_flight(world, other, job))
            continue;
        same_tool &= other->plan->tool == call->plan->tool;
        as_loose &= limits.processes >= true_limits(world, other).processes &&
                    limits.pages >= true_limits(world, other).pages;
    }
    return !call->had_job && !was_cancelled(call) &&
           (same_tool || (world->seen_late[call->plan->tool] && as_loose));
}

/* Why a late spawn may fail to reach its call, if there is a known reason. */
static inline enum known_limit excuse_late_spawn(struct world *world, const struct sim_job *job)
{
    const struct sim_call *call = job->true_call;

    if (!shows_argument_of(job, call))
        return LATE_WITHOUT_ARGUMENT;
    if (!table_gives(world, call, job))
        return LATE_NOT_GIVEN;
    /* While calls are in flight, a variable counts only for a call that is still expected to spawn. */
    if (job->in_flight_at_fork && !has_argument(call, job->plan->in_argv) &&
        (call->may_have_spawned || !world->seen_late[call->plan->tool]))
        return LATE_NOT_GIVEN;
    for (struct sim_call *other = world->calls; other < calls_end(world); other++) {
        if (other != call && shows_argument_of(job, other) &&
            (was_in_flight(world, other, job) || table_gives(world, other, job)))
            return LATE_ARGUMENT_SHARED;
    }
    for (struct sim_job *earlier = world->jobs; earlier < jobs_end(world); earlier++) {
        if (earlier != job && earlier->argv_read && earlier->under_call != call &&
            earlier->plan->in_env == job->plan->in_env && !has_argument(call, job->plan->in_argv))
            return LATE_VARIABLE_INHERITED;
    }
    return NO_EXCUSE;
}

static inline bool argv_names_only_true_call(struct world *world, const struct sim_job *job)
{
    for (struct sim_call *call = world->calls; call < calls_end(world); call++) {
        if (was_in_flight(world, call, job) &&
            has_argument(call, job->plan->in_argv) != (call == job->true_call))
            return false;
    }
    return true;
}

/* Why the job is not with its true call, now that its argv has been read. */
static inline enum known_limit excuse_placement(struct world *world, const struct sim_job *job)
{
    const struct sim_call *chosen = job->under_call;

    if (chosen == job->true_call)
        return NO_EXCUSE;
    if (job->late)
        return excuse_late_spawn(world, job);
    if (!chosen || !shows_argument_of(job, chosen))
        return NO_EXCUSE;
    if (was_in_flight(world, chosen, job))
        return argv_names_only_true_call(world, job) ? NO_EXCUSE : ARGUMENT_OF_CALL_IN_FLIGHT;
    return table_gives(world, chosen, job) ? ARGUMENT_OF_ANSWERED_CALL : NO_EXCUSE;
}

/* Why the job's use counts against calls that did not start it. */
static inline enum known_limit excuse_stranger(const struct sim_job *job)
{
    return job->late && !job->argv_read ? LATE_BEFORE_ARGV_IS_READ : job->misplaced;
}

/* Why this call is at its limit, if that is for a job that it did not start. */
static inline enum known_limit excuse_call_limit(struct world *world, const struct sim_call *call)
{
    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        if (job->under_call == call && job->true_call != call && !job->retired && excuse_stranger(job))
            return excuse_stranger(job);
    }
    return NO_EXCUSE;
}

/* Why the pool is over its limit, if that is not the victim's doing. */
static inline enum known_limit excuse_pool_limit(struct world *world)
{
    enum known_limit why = NO_EXCUSE;

    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        if (!job->under_pool || !job_runs(job))
            continue;
        if (excuse_stranger(job))
            return excuse_stranger(job);
        if (is_greedy(world, job->true_call))
            why = LARGEST_IN_POOL;
    }
    return why;
}

/* The first half of principle 2. `why` is the known limit, if any, that led to the kill. */
static inline void judge_kill(struct world *world, const struct sim_job *job, enum known_limit why)
{
    if (is_greedy(world, job->true_call) || was_cancelled(job->true_call))
        world->tally->just_kills++;
    else
        report_harm(world, job, "was killed although its call allows it", why ?: excuse_stranger(job) ?: job->true_call->wronged);
}

/* The second half. A real candidate is the true call, or one that was in flight at the fork. */
static inline void judge_limits(struct world *world, const struct sim_job *job)
{
    struct size loosest = true_limits(world, job->true_call);
    struct budget_limits held =
        job->under_call ? limits_for_probe(&job->under_call->facts.limits) : job->limits;

    /* With no call in flight, nothing but the argv can tell a job from the server's own. */
    if (!job->in_flight_at_fork && !job->argv_read)
        return;
    for (struct sim_call *call = world->calls; call < calls_end(world); call++) {
        if (!was_in_flight(world, call, job))
            continue;
        loosest.processes = MAX(loosest.processes, true_limits(world, call).processes);
        loosest.pages = MAX(loosest.pages, true_limits(world, call).pages);
    }
    if (held.max[LIMIT_PROCESSES] > (uint32_t)loosest.processes ||
        held.max[LIMIT_MEMORY] > (uint32_t)loosest.pages)
        report_harm(world, job, "has looser limits than its loosest real candidate", job->misplaced);
}

/* While a late spawn is expected, a new job must neither start under a call nor be held to its limits. */
static inline void judge_target(struct world *world)
{
    for (struct sim_call *call = world->calls; call < calls_end(world); call++) {
        bool expected = call->state == CALL_ANSWERED && world->seen_late[call->plan->tool] &&
                        !call->may_have_spawned && !call->facts.ended && !was_cancelled(call) &&
                        world->now - call->facts.answered <= CALL_MATCH_WINDOW_MS;

        if (expected && world->in_flight_count && (world->target_call || !world->limits_deferred)) {
            note_step(world, "FAILURE: the target is not ready for a late spawn of call %d",
                      call_number(world, call));
            world->tally->failures++;
        }
    }
}

static inline void judge_candidates(struct world *world, const struct sim_job *job)
{
    uint32_t found = 0;

    for (size_t i = 0; i < job->facts.candidate_count; i++)
        found |= 1U << call_number(world, job->candidates[i]);
    if (found != job->in_flight_at_fork)
        report_harm(world, job, "has other candidates than the calls that were in flight", NO_EXCUSE);
    if (job->turn.call && !(found & 1U << call_number(world, job->turn.call)))
        report_harm(world, job, "is in the turn of a call that is no candidate", NO_EXCUSE);
}

/* Keeps the record that table_gives() reads. Call it once, when the job's evidence is final. */
static inline void judge_remember(struct world *world, const struct sim_job *job)
{
    struct sim_call *call = job->under_call;

    if (!call)
        return;
    call->may_have_spawned = true;
    call->had_job |= job->facts.evidence == EVIDENCE_MATCH || !world->seen_late[call->plan->tool];
    world->seen_late[call->plan->tool] |= !was_in_flight(world, call, job);
}
