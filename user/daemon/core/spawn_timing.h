/* Evidence `turn`, and what a session has shown about when each tool spawns. A turn lasts from the admission
 * of a paced call until the gate finds the server idle. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"
#include "bpf/contract.h"

struct call;
struct job;
struct session;

struct tool_spawn_stats {
    bool spawns;
    bool spawns_late;             /* after the reply */
    bool leaves_jobs;             /* one has outlived the reply, so the next may also start after it */
    bool answered;                /* a call of it has been */
    unsigned calls_without_spawn; /* calls in a row that cannot have started anything */
    unsigned distrust;            /* turns with a spawn that must pass before it is trusted again */
};

struct spawn_timing {
    struct table stats_by_tool; /* by tool */
    uint64_t number;            /* of the latest turn */
    bool open;
    uint32_t first_epoch;
    size_t calls; /* more than one if a call could not wait for the end */
    size_t jobs;
};

struct call_turn {
    struct tool_spawn_stats *stats; /* NULL if the session has too many tools */
    uint64_t number;                /* 0 if it was not paced */
    bool was_candidate;             /* it has been a candidate */
    bool spawned;                   /* so a later job need not be its own */
    bool owned_job;                 /* one was charged to it, and not merely forked in its turn */
    bool outlived_job;

    /* Its `turn` jobs, which stay under the pool's budget. */
    size_t live_jobs;
    uint32_t peak[METER_CPU];
    int64_t cpu_used;
};

struct job_turn {
    uint64_t number;   /* of the turn that it was forked in, or 0 */
    struct call *call; /* the candidate that this points at, or NULL */
    bool learned;
};

/* `kind` is the gate's word for its turn, or NULL. */
void turn_admit(struct call *call, const char *kind);
/* Every job that was forked so far must be known. */
void turn_close(struct session *session);
void turn_answer(struct call *call);
void spawn_timing_release(struct spawn_timing *timing);

/* For a job whose candidates have just been found. */
void turn_at_fork(struct job *job);
/* Draws conclusions about tools, once the job is attributed as well as it will be. */
void turn_learn(struct job *job);
/* Adds what the job used to the figures of its turn's call. */
void turn_retire(struct job *job);
/* `call` is one of the candidates, or NULL. */
void turn_grant(struct job *job, struct call *call);
void turn_revoke(struct job *job);

bool turn_tool_spawns(const struct call *call);
/* Whether it is answered, and may yet own a job that a call of another tool in flight could have started. */
bool turn_may_outrank(const struct call *call);
/* Whether its tool may spawn after the reply, and this call has not spawned yet. */
bool turn_spawn_is_due(const struct call *call);
