/* What the probe and the daemon share for `on_limit: wait`. The daemon works out how far each call may grow,
 * and the probe stops a process that goes beyond that. Only the daemon lets it go on again. */
#pragma once

#include <linux/types.h>

#define WAIT_MAX_STOPS 4096
#define WAIT_CGROUP_PATH_SIZE 512
#define WAIT_UNBOUNDED (1LL << 48)

/* What a call can wait for. */
enum wait_meter {
    WAIT_MEMORY, /* pages */
    WAIT_PROCESSES,
    WAIT_METERS,
};

/* How much may be in use under one budget. */
struct wait_bounds {
    __s64 total; /* beyond this, every call that is not small is stopped */
    __s64 total_for_small;
    __s64 others; /* what all but the first call may use together */
    __s64 leeway; /* how far small calls, and calls that the daemon is about to freeze, may go beyond that */
    __s64 small;  /* the most that a small call uses */
};

/* The map `wait_rules` has these by the index of a budget: a shared limit's, a call's, or that of a job whose
 * call is not known. The last two members count only in a call's or a job's own rule. */
struct wait_rule {
    struct wait_bounds bounds[WAIT_METERS];
    __u32 serial;         /* of the budget */
    __u32 first;          /* the index of the budget of the call for which room is kept, or BUDGET_NONE */
    __u32 exempt_through; /* no level up to the budget with this index pauses the call; or BUDGET_NONE */
    __u32 can_freeze;
};

/* From mild to strict. */
enum wait_action {
    WAIT_GO_ON,
    WAIT_FREEZE, /* the probe asks the daemon to freeze the call's cgroup */
    WAIT_STOP,
};

/* What is in use under a rule's budget, at the moment when a call has grown. */
struct wait_use {
    __s64 total;
    __s64 first; /* by the call for which room is kept */
    __s64 own;   /* by the call that has grown */
    __u32 is_first;
    __u32 can_freeze;
};

static inline enum wait_action wait_action_at(const struct wait_bounds *bounds, const struct wait_use *use)
{
    __s64 excess = use->is_first ? 0 : use->total - use->first - bounds->others;
    int is_small = use->own <= bounds->small;

    if (use->total > (is_small ? bounds->total_for_small : bounds->total) || excess > bounds->leeway)
        return WAIT_STOP;
    if (excess <= 0 || is_small)
        return WAIT_GO_ON;
    return use->can_freeze ? WAIT_FREEZE : WAIT_STOP;
}

struct wait_state {
    /* CLOCK_MONOTONIC, in nanoseconds. The probe stops nothing after this time, which a daemon keeps moving
     * on for as long as it is there to resume what is stopped. */
    __u64 active_until;
    /* The daemon raises this before it reads `wait_stops`. A process that is stopped again after it was
     * resumed therefore has a new key, and the daemon cannot erase that entry by mistake. */
    __u32 round;
};

struct wait_stop_key {
    __u64 start_time; /* as in struct process */
    __u32 tgid;       /* its key in `processes` */
    __u32 round;
    __u32 action; /* enum wait_action */
    __u32 meter;  /* enum wait_meter */
};

/* A process that has grown where there was no room. */
struct wait_stop {
    __u64 start_boottime; /* nanoseconds; /proc gives it in clock ticks */
    __u32 pid;            /* in the daemon's pid namespace */
    __u32 job;
    __u32 serial;  /* of the job */
    __u32 is_sent; /* until then, a SIGCONT could come before the SIGSTOP */
};

/* The key of `wait_cgroups`, which only user space uses. Its value is the serial of the budget for which that
 * cgroup is frozen. */
struct wait_cgroup {
    char path[WAIT_CGROUP_PATH_SIZE];
};
