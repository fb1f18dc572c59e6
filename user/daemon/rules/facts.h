/* What the rules of this folder know about calls and jobs. These structs point at nothing else of the
 * daemon's, so a test can fill them in. Times are CLOCK_MONOTONIC, in milliseconds.
 *
 * A session's epoch is a counter that rises whenever a call starts or is answered. The probe stamps each new
 * job with it, which orders the fork among those events exactly, however late the daemon hears of it. */
#pragma once

#include "daemon/rules/argv_match.h"
#include "daemon/rules/limit_groups.h"

enum {
    CALL_MATCH_WINDOW_MS = 10000, /* how long after its reply a call can still get a job */
};

/* A job's budget stores these numbers for the next daemon, so they must not change. */
enum evidence {
    EVIDENCE_SERVER,
    EVIDENCE_SHARED,
    EVIDENCE_ALONE,
    EVIDENCE_MATCH,
};

/* What spawn_timing.h keeps for each call. */
struct call_turn {
    struct tool_spawn_stats *stats; /* of its tool; NULL if it was restored, or there are too many tools */
    uint64_t number;                /* of its turn; 0 if it was not paced */
    bool was_candidate;             /* a job was forked while it was in flight */
    bool spawned;                   /* it has had its spawn, so a later job need not be its own */
    bool owned_job;                 /* a job was charged to it, and not merely forked in its turn */
    bool outlived_job;              /* a job that was charged to it has ended */

    /* Figures of its `turn` jobs, which stay under the pool's budget. */
    size_t live_jobs;
    uint32_t peak[METER_CPU];
    int64_t cpu_used;     /* microseconds */
    int64_t disk_written; /* bytes */
    int64_t disk_peak;
};

/* What spawn_timing.h keeps for each job. */
struct job_turn {
    uint64_t number;         /* of the turn that it was forked in, or 0 */
    struct call_facts *call; /* the candidate that its turn points at, or NULL */
    bool learned;            /* no more conclusions about tools are to be drawn from it */
};

/* The daemon embeds this in each call, so a decision over thousands of calls copies none of them. */
struct call_facts {
    const char *id; /* only for reports */
    char *tool;
    struct limits limits;
    struct limit_group *group; /* while it is in flight */
    const char *outcome;       /* NULL while it is in flight */
    bool is_command;           /* an agent's shell command, which is a candidate for no job */

    /* It was in flight for a job whose epoch is at least the first and less than the last. */
    uint32_t first_epoch;
    uint32_t last_epoch;
    int64_t started;
    int64_t answered;
    bool ended;    /* its processes must die */
    char *stopped; /* what the agent is told, if it was stopped at a limit; else NULL */
    size_t shares; /* shared jobs that have it as a candidate */

    struct match_words words;
    struct call_turn turn;
};

/* A snapshot of a job, taken for one decision. */
struct job_facts {
    uint32_t epoch; /* at its fork */
    int64_t born;
    enum evidence evidence;
    struct call_facts *call;              /* NULL for `server` and `shared` */
    struct call_facts *const *candidates; /* the calls that were in flight at its fork */
    size_t candidate_count;
    struct job_turn *turn;
};

/* A view of a session's three lists of calls. Each pointer is the oldest call of its list, or NULL. */
struct session_calls {
    struct call_facts *in_flight;
    struct call_facts *recent;        /* answered, and still open to `match` */
    struct call_facts *kept_for_jobs; /* the other answered calls that a job still needs */
    struct limit_group *in_flight_groups;
    size_t in_flight_count;
    size_t recent_count;
    struct call_facts *(*next)(const struct call_facts *call); /* in the same list, or NULL */
};

/* Whether `epoch` is `edge` or later. Epochs wrap around. */
static inline bool epoch_reached(uint32_t epoch, uint32_t edge)
{
    return (int32_t)(epoch - edge) >= 0;
}
