/* Applies the rules to a simulated session, in the order in which user/daemon/core applies them. Every
 * decision here is a call of the daemon's own function. */
#pragma once

#include <string.h>

#include "daemon/rules/new_job_target.h"
#include "daemon/rules/victim.h"
#include "judge.h"

static const struct budget_limits no_limits = {.max = {[0 ... LIMIT_SETTABLE - 1] = BUDGET_UNLIMITED}};

static inline struct call_facts *next_call(const struct call_facts *call)
{
    return (struct call_facts *)TAILQ_NEXT((const struct sim_call *)call, link);
}

static inline struct session_calls calls_of(struct world *world)
{
    return (struct session_calls){
        .in_flight = (struct call_facts *)TAILQ_FIRST(&world->in_flight),
        .recent = (struct call_facts *)TAILQ_FIRST(&world->recent),
        .kept_for_jobs = (struct call_facts *)TAILQ_FIRST(&world->kept_for_jobs),
        .in_flight_groups = world->in_flight_groups,
        .in_flight_count = world->in_flight_count,
        .recent_count = world->recent_count,
        .next = next_call,
    };
}

static inline void send_event(struct world *world, int kind, struct sim_job *job)
{
    world->events[world->events_sent++] = (struct sim_event){kind, job, world->now};
}

/* What the jobs under a call use, or with NULL those under the pool. */
static inline struct size use_under(struct world *world, const struct sim_call *call)
{
    struct size total = {0};

    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        if (call ? job->under_call == call : job->under_pool)
            total = (struct size){total.processes + job->use.processes, total.pages + job->use.pages};
    }
    return total;
}

static inline void exit_job(struct world *world, struct sim_job *job)
{
    job->state = JOB_GONE;
    job->use = (struct size){0};
    send_event(world, SIM_EXIT, job);
}

static inline void kill_job(struct world *world, struct sim_job *job, const char *cause, enum known_limit why)
{
    if (!job_runs(job))
        return;
    note_job(world, job, "is killed %s", cause);
    judge_kill(world, job, why);
    exit_job(world, job);
}

static inline void end_call(struct world *world, struct sim_call *call)
{
    call->facts.ended = true;
    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        if (job->under_call == call)
            kill_job(world, job, "with the call that it is charged to", call->wronged);
        else if (job->known && attribution_orphans(&job->facts))
            kill_job(world, job, "with its last candidate", NO_EXCUSE);
    }
}

static inline void stop_call(struct world *world, struct sim_call *call)
{
    static char text[] = "stopped";

    note_step(world, "call %d is stopped at its limit", call_number(world, call));
    call->wronged = call->wronged ?: excuse_call_limit(world, call);
    call->facts.stopped = text;
    end_call(world, call);
}

static inline void resize_pool(struct world *world)
{
    struct session_calls calls = calls_of(world);

    world->pool_limits = new_job_pool_budget(&calls);
}

static inline void publish_target(struct world *world)
{
    struct session_calls calls = calls_of(world);
    struct new_job_target target = {.limits = limits_unlimited()};

    if (calls.in_flight)
        target = new_job_choose_target(&calls, &(struct new_job_policy){0}, world->now);
    world->target_call = (struct sim_call *)target.call;
    world->target_pool = calls.in_flight && !target.call;
    world->target_limits = world->target_pool ? limits_for_probe(&target.limits) : no_limits;
    world->limits_deferred = target.limits_deferred;
    if (world->target_pool)
        resize_pool(world);
    judge_target(world);
}

static inline void drop_candidates(struct world *world, struct sim_job *job)
{
    bool shared = job->facts.evidence == EVIDENCE_SHARED && job->facts.candidate_count;

    spawn_timing_set_owner(&job->turn, NULL);
    for (size_t i = 0; i < job->facts.candidate_count; i++)
        job->candidates[i]->shares -= shared;
    free(TAKE(job->candidates));
    job->facts.candidate_count = 0;
    if (shared)
        resize_pool(world);
}

static inline void assign(struct world *world, struct sim_job *job, struct call_facts *call,
                          enum evidence evidence)
{
    if (job->facts.evidence == EVIDENCE_SHARED)
        drop_candidates(world, job);
    job->facts.call = call;
    job->facts.evidence = evidence;
    job->under_call = (struct sim_call *)call;
    job->under_pool = false;
    job->limits = no_limits;
    if (call)
        note_job(world, job, "is charged to call %d", call_number(world, call));
}

static inline void kill_if_call_ended(struct world *world, struct sim_job *job)
{
    if (job->under_call && job->under_call->facts.ended)
        kill_job(world, job, "because its call has ended", job->under_call->wronged);
}

static inline void make_shared(struct world *world, struct sim_job *job)
{
    struct limits loosest = attribution_limits(&job->facts);

    note_job(world, job, "is shared");
    job->facts.evidence = EVIDENCE_SHARED;
    for (size_t i = 0; i < job->facts.candidate_count; i++)
        job->candidates[i]->shares++;
    job->limits = limits_for_probe(&loosest);
    resize_pool(world);
    if (attribution_orphans(&job->facts))
        kill_job(world, job, "because every candidate has ended", NO_EXCUSE);
}

static inline void read_fork(struct world *world, struct sim_job *job)
{
    struct session_calls calls = calls_of(world);

    job->known = true;
    job->candidates = attribution_find_candidates(&calls, job->facts.epoch, &job->facts.candidate_count);
    job->facts.candidates = job->candidates;

    enum evidence evidence = attribution_evidence_at_fork(job->facts.candidate_count);

    if (evidence == EVIDENCE_SHARED)
        make_shared(world, job);
    else
        assign(world, job, evidence == EVIDENCE_ALONE ? job->candidates[0] : NULL, evidence);
    kill_if_call_ended(world, job);
    spawn_timing_fork(&world->timing, &job->facts);
    judge_candidates(world, job);
    judge_limits(world, job);
}

static inline void learn(struct world *world, struct sim_job *job)
{
    if (!job->turn.learned)
        judge_remember(world, job);

    struct spawn_lesson lesson = spawn_timing_learn(&world->timing, &job->facts);

    if (lesson.now_spawns)
        world->paces[((const struct sim_call *)lesson.now_spawns)->plan->tool] = true;
    for (struct sim_job *other = world->jobs; other < jobs_end(world); other++) {
        if (lesson.trust_lost && spawn_timing_doubts_turn(&world->timing, &other->facts))
            spawn_timing_set_owner(&other->turn, NULL);
    }
}

static inline struct call_facts *match(struct world *world, const struct sim_job *job)
{
    CLEANUP(freep) char *line = memory_format("tool --input file%d", job->plan->in_argv);
    CLEANUP(freep) char *variable = memory_format("INPUT=file%d", job->plan->in_env);
    CLEANUP(exec_env_release) struct exec_env env = {0};
    struct session_calls calls = calls_of(world);

    exec_env_read(&env, variable, strlen(variable), strlen(variable), false);
    return attribution_match(&job->facts, &calls, &(struct exec_facts){line, strlen(line), &env},
                             &world->inherited_env);
}

/* Holds the job to the limits that it was spared while its call was unknown. */
static inline void review_attributed(struct world *world, struct sim_job *job)
{
    struct sim_call *call = job->under_call;
    struct budget_limits limits = call ? limits_for_probe(&call->facts.limits) : job->limits;

    job->limits_deferred = false;
    if (call && (size_exceeds(job->peak, &limits) || size_exceeds(use_under(world, call), &limits)))
        stop_call(world, call);
    else if (!call && size_exceeds(job->peak, &limits))
        kill_job(world, job, "at its own limit", NO_EXCUSE);
}

static inline void read_exec(struct world *world, struct sim_job *job)
{
    struct call_facts *call = match(world, job);

    if (call) {
        assign(world, job, call, EVIDENCE_MATCH);
        drop_candidates(world, job);
    }
    job->argv_read = true;
    job->misplaced = excuse_placement(world, job);
    kill_if_call_ended(world, job);
    judge_limits(world, job);
    learn(world, job);
    review_attributed(world, job);
    world->tally->evidence[job->facts.evidence]++;
    world->tally->turns += job->turn.call != NULL;
    world->tally->late_matches += job->late && job->under_call == job->true_call;
}

static inline void read_exit(struct world *world, struct sim_job *job)
{
    learn(world, job);
    spawn_timing_job_ended(&job->facts);
    drop_candidates(world, job);
    job->facts.evidence = EVIDENCE_SERVER;
    job->retired = true;
}

static inline struct victim_usage usage_of(struct size use)
{
    return (struct victim_usage){.meters = {[METER_PROCESSES] = use.processes, [METER_MEMORY] = use.pages}};
}

/* Returns whether a job was killed. */
static inline bool relieve_pool(struct world *world, enum limit_kind kind)
{
    struct victim_limit limit = {BREACH_SHARED, kind, world->pool_limits, usage_of(use_under(world, NULL))};
    struct victim_job jobs[MAX_JOBS];
    size_t count = 0;

    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        jobs[count++] = (struct victim_job){.owner = job,
                                            .call = job->facts.call,
                                            .live = job->known && job_runs(job),
                                            .shared = job->facts.evidence == EVIDENCE_SHARED,
                                            .usage = usage_of(job->use)};
    }

    const struct victim_job *victim = victim_action(BREACH_SHARED, &limit.limits, kind) == VICTIM_END_LARGEST
                                          ? victim_find(&limit, jobs, count, world->now)
                                          : NULL;

    if (victim)
        kill_job(world, victim->owner, "at the pool's limit", excuse_pool_limit(world));
    return victim;
}

static inline void review_pool(struct world *world)
{
    while (world->pool_hit)
        world->pool_hit = relieve_pool(world, LIMIT_PROCESSES) || relieve_pool(world, LIMIT_MEMORY);
}

static inline void collect_calls(struct world *world)
{
    for (struct sim_call *call = TAILQ_FIRST(&world->recent), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (attribution_keeps_recent(&call->facts, world->recent_count, world->now))
            continue;
        TAILQ_REMOVE(&world->recent, call, link);
        world->recent_count--;
        TAILQ_INSERT_TAIL(&world->kept_for_jobs, call, link);
    }
}

static inline void read_events(struct world *world)
{
    while (world->events_read < world->events_sent) {
        const struct sim_event *event = &world->events[world->events_read++];

        if (event->kind == SIM_FORK)
            read_fork(world, event->job);
        else if (event->kind == SIM_EXEC)
            read_exec(world, event->job);
        else if (event->kind == SIM_EXIT)
            read_exit(world, event->job);
        else
            review_pool(world);
    }
    collect_calls(world);
}

static inline void admit_call(struct world *world, struct sim_call *call, enum turn_entry entry)
{
    struct size limits = true_limits(world, call);

    call->facts.tool = memory_format("tool%d", call->plan->tool);
    call->facts.limits = limits_unlimited();
    resources_set(&call->facts.limits.resources, RESOURCE_PROCESSES, (uint64_t)limits.processes);
    resources_set(&call->facts.limits.resources, RESOURCE_MEMORY, (uint64_t)limits.pages * getpagesize());
    for (size_t i = 0; i < ARRAY_SIZE(call->plan->arguments) && call->plan->arguments[i]; i++) {
        CLEANUP(freep) char *word = memory_format("file%d", call->plan->arguments[i]);

        match_words_add(&call->facts.words, word);
    }
    call->facts.started = world->now;
    call->facts.first_epoch = ++world->epoch;
    TAILQ_INSERT_TAIL(&world->in_flight, call, link);
    world->in_flight_count++;
    call->facts.group = limit_groups_join(&world->in_flight_groups, &call->facts.limits);

    struct session_calls calls = calls_of(world);

    spawn_timing_admit(&world->timing, &calls, &call->facts, entry);
    publish_target(world);
}

static inline void close_turn(struct world *world)
{
    read_events(world);

    struct session_calls calls = calls_of(world);

    spawn_timing_close_turn(&world->timing, &calls);
}

/* The daemon reads the probe's events before a reply, but not before a cancellation. */
static inline void answer_call(struct world *world, struct sim_call *call)
{
    bool has_live_jobs = false;

    if (!call->plan->cancelled)
        read_events(world);
    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++)
        has_live_jobs |= job->facts.call == &call->facts && !job->retired;
    if (spawn_timing_answer(&call->facts, has_live_jobs))
        world->paces[call->plan->tool] = false;
    call->state = CALL_ANSWERED;
    call->facts.outcome = call->plan->cancelled ? "cancelled" : "ok";
    call->facts.answered = world->now;
    call->facts.last_epoch = ++world->epoch;
    TAILQ_REMOVE(&world->in_flight, call, link);
    world->in_flight_count--;
    limit_groups_leave(&world->in_flight_groups, TAKE(call->facts.group));
    TAILQ_INSERT_TAIL(&world->recent, call, link);
    world->recent_count++;
    publish_target(world);
    if (call->plan->cancelled)
        end_call(world, call);
}
