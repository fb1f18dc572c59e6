/* What can be paused under a limit that makes calls wait. A waiter is a call with all its jobs, or a job
 * whose call is not known. It lasts for as long as it has a process. */
#pragma once

#include "daemon/core/job.h"
#include "daemon/waiting/levels.h"

struct waiter {
    struct wait_call plan; /* first, so that it converts to the whole */
    const struct budget *budget;
    uint32_t serial;
    /* When its first process was forked, which decides its place in the order. By the time of admission, a
     * call could get ahead of one that has grown already. */
    uint64_t began;

    int64_t paused_ms[BREACH_HOST + 1];  /* by the kind of level that it waited for, up to the last round */
    enum breach_level paused_level_kind; /* the kind of level that it last waited for */
    int64_t reviewed_at;                 /* the time of that round */
    bool is_frozen;
    uint32_t overdue_serial; /* the serial of the highest level whose `max_wait` it has waited for, or 0 */
    bool has_lost_place;     /* another call has waited that long behind it, so no room is kept for it */

    /* The rest is valid during a round. */
    struct job *job;             /* one of its jobs; NULL once it has none */
    bool is_exempt;              /* it must not be paused */
    const struct level *overdue; /* that level, or NULL; only the ones above it still pause the call */
    bool can_freeze;
    bool asks_to_freeze;
};

static inline struct waiter *waiter_of(const struct wait_call *plan)
{
    return (struct waiter *)plan;
}

/* Takes the waiter out of this level, which is one of its own, and out of those below. Each of them acts as
 * under `on_limit: kill` for as long as the waiter is there. */
void waiter_set_overdue(struct waiter *waiter, const struct level *level);

/* The waiter in `waiters` that the job is part of, or NULL. */
struct waiter *waiters_find(const struct table *waiters, const struct job *job);

/* Brings `waiters` up to date with the daemon's jobs, and `levels` with the limits above those. */
void waiters_collect(struct table *waiters, struct table *levels, const struct daemon *daemon, int64_t now);
/* Reads what each uses, once `plan.wanted` is known. Takes those that are gone out of the table, and appends
 * pointers to them to `gone`. Appends pointers to the others to `ordered`, oldest first. */
void waiters_list(struct table *waiters, int64_t now, struct buffer *ordered, struct buffer *gone);
/* After wait_plan(): counts the calls that have just been admitted, and are no waiters yet. */
void waiters_count_starting(struct table *levels, const struct daemon *daemon, int64_t now);
