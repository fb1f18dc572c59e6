/* Runs a scenario: the clock, the gate's pacing, the server, and the probe's enforcement. */
#pragma once

#include "daemon.h"

enum {
    PACING_WAIT_MS = 50,
    NEVER = INT32_MAX,
};

/* As the probe does, adds to the job's use and checks the budgets from the job's own upwards. */
static inline void charge(struct world *world, struct sim_job *job, struct size use)
{
    struct sim_call *call = job->under_call;
    struct budget_limits call_limits = call ? limits_for_probe(&call->facts.limits) : no_limits;

    job->use = job->peak = use;
    kill_if_call_ended(world, job);
    if (job->limits_deferred || !job_runs(job))
        return;
    if (size_exceeds(use, &job->limits)) {
        kill_job(world, job, "at its own limit", NO_EXCUSE);
    } else if (call && size_exceeds(use_under(world, call), &call_limits)) {
        stop_call(world, call);
    } else if (job->under_pool && size_exceeds(use_under(world, NULL), &world->pool_limits)) {
        world->pool_hit = true;
        send_event(world, SIM_LIMIT, job);
    }
}

static inline void fork_job(struct world *world, struct sim_job *job)
{
    job->late = job->true_call->state == CALL_ANSWERED;
    note_job(world, job, "is forked%s", job->late ? " after the reply" : "");
    for (struct sim_call *call = world->calls; call < calls_end(world); call++) {
        if (call->state != CALL_IN_FLIGHT)
            continue;
        job->in_flight_at_fork |= 1U << call_number(world, call);
        call->may_have_spawned = true;
    }
    job->facts.epoch = world->epoch;
    job->facts.born = world->now;
    job->under_call = world->target_call;
    job->under_pool = world->target_pool;
    job->limits = world->target_limits;
    send_event(world, SIM_FORK, job);
    judge_limits(world, job);
    charge(world, job, (struct size){.processes = 1});
}

static inline void step_job(struct world *world, struct sim_job *job)
{
    if (job->state == JOB_UNBORN) {
        job->state = JOB_FORKED;
        job->next_step_at += job->plan->exec_after;
        fork_job(world, job);
    } else if (job->state == JOB_FORKED) {
        note_job(world, job, "execs%s", world->limits_deferred ? ", with its limits deferred" : "");
        job->state = JOB_EXECED;
        job->next_step_at += job->plan->grow_after;
        job->limits_deferred = world->limits_deferred;
        world->tally->deferrals += world->limits_deferred;
        send_event(world, SIM_EXEC, job);
    } else if (job->state == JOB_EXECED) {
        note_job(world, job, "grows");
        job->state = JOB_GROWN;
        job->next_step_at += job->plan->exit_after;
        charge(world, job, job->plan->size);
    } else {
        note_job(world, job, "exits");
        exit_job(world, job);
    }
}

static inline void forward_call(struct world *world, struct sim_call *call)
{
    static const char *const entries[] = {"", " in a turn of its own", " in another call's turn"};
    enum turn_entry entry = world->turn_open ? TURN_JOINED : TURN_OWN;

    call->paced = world->paces[call->plan->tool];
    if (!call->paced)
        entry = TURN_NONE;
    note_step(world, "call %d is forwarded%s", call_number(world, call), entries[entry]);
    call->state = CALL_IN_FLIGHT;
    call->may_have_spawned = entry == TURN_JOINED;
    world->turn_open |= call->paced;
    world->server_idle_at = MAX(world->server_idle_at, world->now + call->plan->busy_for);
    admit_call(world, call, entry);
    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        if (job->true_call == call && job->plan->size.processes)
            job->next_step_at = world->now + job->plan->fork_after;
    }
}

static inline void step_call(struct world *world, struct sim_call *call)
{
    if (call->state == CALL_UNSENT) {
        call->state = CALL_WAITING;
    } else if (call->state == CALL_WAITING) {
        forward_call(world, call);
    } else {
        bool paced_in_flight = false;

        note_step(world, "call %d is %s", call_number(world, call),
                  call->plan->cancelled ? "cancelled" : "answered");
        answer_call(world, call);
        for (struct sim_call *other = world->calls; other < calls_end(world); other++)
            paced_in_flight |= other->paced && other->state == CALL_IN_FLIGHT;
        world->turn_open &= paced_in_flight;
    }
}

static inline int64_t call_due_at(const struct world *world, const struct sim_call *call)
{
    if (call->state == CALL_ANSWERED)
        return NEVER;
    if (call->state == CALL_IN_FLIGHT)
        return call->facts.started + call->plan->reply_after;

    bool held = call->state == CALL_WAITING && world->turn_open && world->paces[call->plan->tool];

    return MAX(world->now, call->plan->sent_at + (held ? PACING_WAIT_MS : 0));
}

/* The gate looks for the end of a turn only while a second call is in flight or waits. */
static inline int64_t turn_ends_at(struct world *world)
{
    int present = 0;

    for (struct sim_call *call = world->calls; call < calls_end(world); call++)
        present += call->state == CALL_IN_FLIGHT || call->state == CALL_WAITING;
    return world->turn_open && present > 1 ? MAX(world->now, world->server_idle_at) : NEVER;
}

/* Takes the next step, and returns false if there is none. Within one millisecond the order is: the daemon
 * reads events, jobs step, calls step, the turn ends. */
static inline bool step(struct world *world)
{
    bool unread = world->events_read < world->events_sent;
    int64_t read_at = unread ? world->events[world->events_read].time + world->scenario->lag : NEVER;
    int64_t first = read_at;
    struct sim_job *next_job = NULL;
    struct sim_call *next = NULL;

    for (struct sim_job *job = world->jobs; job < jobs_end(world); job++) {
        if (job->state != JOB_GONE && job->next_step_at < first)
            first = (next_job = job)->next_step_at;
    }
    for (struct sim_call *call = world->calls; call < calls_end(world); call++) {
        if (call_due_at(world, call) < first)
            first = call_due_at(world, next = call);
    }

    int64_t turn_end = turn_ends_at(world);

    world->now = MIN(first, turn_end);
    if (world->now == NEVER)
        return false;
    if (turn_end < first) {
        note_step(world, "the server is idle");
        world->turn_open = false;
        close_turn(world);
    } else if (next) {
        step_call(world, next);
    } else if (next_job) {
        step_job(world, next_job);
    } else {
        read_events(world);
    }
    return true;
}

/* Adds the outcome to `tally`, and the steps to `steps` unless that is NULL. */
static inline void simulate(const struct scenario *scenario, struct tally *tally, struct buffer *steps)
{
    CLEANUP(freep) struct world *world = memory_new(1, sizeof(*world));

    world->scenario = scenario;
    world->tally = tally;
    world->steps = steps;
    world->epoch = UINT32_MAX - 8; /* so that it wraps around */
    world->pool_limits = world->target_limits = no_limits;
    TAILQ_INIT(&world->in_flight);
    TAILQ_INIT(&world->recent);
    TAILQ_INIT(&world->kept_for_jobs);
    for (int i = 0; i < scenario->call_count * MAX_SPAWNS; i++) {
        struct sim_job *job = &world->jobs[i];

        job->true_call = &world->calls[i / MAX_SPAWNS];
        job->true_call->plan = &scenario->calls[i / MAX_SPAWNS];
        job->plan = &job->true_call->plan->spawns[i % MAX_SPAWNS];
        job->next_step_at = NEVER;
        job->facts.turn = &job->turn;
    }
    while (step(world))
        continue;
    for (struct sim_call *call = world->calls; call < calls_end(world); call++) {
        if (call->facts.shares || call->facts.turn.live_jobs) {
            note_step(world, "FAILURE: call %d still counts a job", call_number(world, call));
            tally->failures++;
        }
        free(call->facts.tool);
        match_words_release(&call->facts.words);
    }
    spawn_timing_release(&world->timing);
    table_release(&world->inherited_env, NULL);
}
