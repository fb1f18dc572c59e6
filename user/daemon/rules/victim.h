/* Decides what happens when a limit of several calls is reached, and who ends. Whoever reached such a limit
 * may be innocent, so the choice goes by who uses most. */
#pragma once

#include "daemon/rules/breach.h"

enum victim_action {
    VICTIM_NONE,         /* the probe has refused the surplus, and that is enough */
    VICTIM_REPORT,       /* the limit is only observed */
    VICTIM_STOP_SESSION, /* the resource is used up for good, so ending a call would give none back */
    VICTIM_END_LARGEST,  /* ask victim_find() */
};

/* A snapshot of one budget. */
struct victim_usage {
    int64_t meters[METER_COUNT];
    uint32_t busy;       /* a count of forks that halves every second */
    uint32_t busy_since; /* the second at which `busy` was right */
    bool ending;         /* what it uses will soon be free */
};

/* A snapshot of one job. */
struct victim_job {
    void *owner;      /* the caller's own object */
    const void *call; /* the same for all the jobs of one call; NULL for a job that has none */
    uint32_t user;
    bool live;
    bool is_server;
    bool immune;       /* it is a server that ran before its session did */
    bool shared;       /* its evidence is `shared` */
    bool in_container; /* it runs in the container whose limit was reached */
    struct victim_usage usage;
    struct victim_usage call_usage;
};

/* A snapshot of the budget whose limit was reached. */
struct victim_limit {
    enum breach_level level;
    enum limit_kind kind;
    struct budget_limits limits;
    struct victim_usage usage;
};

enum victim_action victim_action(enum breach_level level, const struct budget_limits *limits,
                                 enum limit_kind kind);
/* The job to end, with its call if it has one. NULL if the trouble is over, or none of them is its cause.
 * `jobs` are those of every session under the limit, and `now` is CLOCK_MONOTONIC in milliseconds. */
const struct victim_job *victim_find(const struct victim_limit *limit, const struct victim_job *jobs,
                                     size_t count, int64_t now);

/* What competes at a limit: a call with all its jobs, or a job that has no call. */
struct victim_candidate {
    int64_t use;
    bool ending; /* what it uses will soon be free */
    bool is_server;
    void *owner;
    uint32_t user;
};

/* The last step of victim_find(). `total` is what the budget uses now, and `max` its limit. If one user holds
 * more than half of the total, the victim is one of theirs. */
const struct victim_candidate *victim_choose(enum limit_kind limit, int64_t total, int64_t max,
                                             const struct victim_candidate *candidates, size_t count);
