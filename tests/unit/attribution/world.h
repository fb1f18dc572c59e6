/* The state of one simulated session. Each object holds what the daemon knows, and beside it the truth. */
#pragma once

#include <sys/queue.h>

#include "daemon/rules/attribution.h"
#include "daemon/rules/spawn_timing.h"
#include "scenario.h"

enum {
    MAX_JOBS = MAX_CALLS * MAX_SPAWNS,
};

/* The ways in which the rules are known to break principle 2: docs/guide/attribution.md, "Doubt". */
enum known_limit {
    NO_EXCUSE,
    LATE_WITHOUT_ARGUMENT,
    LATE_NOT_GIVEN,
    LATE_ARGUMENT_SHARED,
    LATE_VARIABLE_INHERITED,
    LATE_BEFORE_ARGV_IS_READ,
    ARGUMENT_OF_CALL_IN_FLIGHT,
    ARGUMENT_OF_ANSWERED_CALL,
    LARGEST_IN_POOL,
    KNOWN_LIMIT_COUNT,
};

TAILQ_HEAD(sim_calls, sim_call);

struct sim_call {
    struct call_facts facts; /* first, so that a pointer to it is one to the call */
    TAILQ_ENTRY(sim_call) link;
    const struct call_plan *plan;
    enum {
        CALL_UNSENT,
        CALL_WAITING,
        CALL_IN_FLIGHT,
        CALL_ANSWERED
    } state;
    bool paced;

    /* The model's own record, for judging. */
    bool had_job;             /* as the manual's table of answered calls means it */
    bool may_have_spawned;    /* it was in flight at a fork, got a job, or joined the turn of another call */
    enum known_limit wronged; /* why it was stopped although it kept its limits */
};

struct sim_job {
    struct sim_call *true_call;
    const struct spawn_plan *plan;
    enum {
        JOB_UNBORN,
        JOB_FORKED,
        JOB_EXECED,
        JOB_GROWN,
        JOB_GONE
    } state;
    int64_t next_step_at;

    /* What the probe has. */
    struct sim_call *under_call; /* with neither this nor the next, it is right under the session */
    bool under_pool;
    struct budget_limits limits;
    bool limits_deferred;
    struct size use;
    struct size peak;

    /* What the daemon has. */
    struct job_facts facts;
    struct job_turn turn;
    struct call_facts **candidates;
    bool known;
    bool retired;

    /* The model's own record, for judging. */
    uint32_t in_flight_at_fork; /* a bit for each call */
    bool late;                  /* it was forked after its call's reply */
    bool argv_read;
    enum known_limit misplaced; /* why it is not with its true call, once its argv has been read */
};

struct sim_event {
    enum {
        SIM_FORK,
        SIM_EXEC,
        SIM_EXIT,
        SIM_LIMIT
    } kind;
    struct sim_job *job;
    int64_t time;
};

/* What one or more runs came to. */
struct tally {
    unsigned failures;
    unsigned known[KNOWN_LIMIT_COUNT];
    unsigned evidence[EVIDENCE_MATCH + 1];
    unsigned turns;
    unsigned late_matches;
    unsigned deferrals;
    unsigned just_kills;
};

struct world {
    const struct scenario *scenario;
    int64_t now;
    struct sim_call calls[MAX_CALLS];
    struct sim_job jobs[MAX_JOBS];

    /* The gate. */
    bool paces[MAX_TOOLS];
    bool turn_open;
    int64_t server_idle_at;

    /* The probe. */
    struct sim_call *target_call;
    bool target_pool;
    struct budget_limits target_limits;
    bool limits_deferred;
    struct budget_limits pool_limits;
    bool pool_hit;
    struct sim_event events[MAX_JOBS * 5];
    size_t events_sent;
    size_t events_read;

    /* The daemon. */
    uint32_t epoch;
    struct sim_calls in_flight;
    struct sim_calls recent;
    struct sim_calls kept_for_jobs;
    size_t in_flight_count;
    struct limit_group *in_flight_groups;
    size_t recent_count;
    struct spawn_timing timing;
    struct table inherited_env;

    bool seen_late[MAX_TOOLS]; /* the model's own record: a late spawn was matched to a call of the tool */
    struct tally *tally;
    struct buffer *steps; /* NULL unless they are to be printed */
};

static inline struct sim_call *calls_end(struct world *world)
{
    return world->calls + world->scenario->call_count;
}

static inline struct sim_job *jobs_end(struct world *world)
{
    return world->jobs + world->scenario->call_count * MAX_SPAWNS;
}

static inline int call_number(const struct world *world, const void *call)
{
    return (int)((const struct sim_call *)call - world->calls);
}

static inline bool job_runs(const struct sim_job *job)
{
    return job->state != JOB_UNBORN && job->state != JOB_GONE;
}

static inline bool size_exceeds(struct size size, const struct budget_limits *limits)
{
    return (uint32_t)size.processes > limits->max[LIMIT_PROCESSES] ||
           (uint32_t)size.pages > limits->max[LIMIT_MEMORY];
}

#define note_step(world, format, ...) \
    do { \
        if ((world)->steps) \
            buffer_add_format((world)->steps, "%6d ms: " format "\n", (int)(world)->now, ##__VA_ARGS__); \
    } while (0)
#define note_job(world, job, format, ...) \
    note_step(world, "job %d.%d " format, call_number(world, (job)->true_call), \
              (int)((job)->plan - (job)->true_call->plan->spawns), ##__VA_ARGS__)
