/* Decides which calls may grow under limits with `on_limit: wait`: docs/internals/waiting.md.
 *
 * Calls have a fixed order, oldest first. For each call that awaits its reply, the calls behind it must
 * together leave it room to reach its own limit. So the first can always finish, and after it the next. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/wait_rules.h"

enum {
    WAIT_PACE_WINDOW_MS = 50,
    WAIT_IDLE_AFTER_MS = 500,
};

/* What wait_plan() works out for one meter of a level. */
struct wait_sums {
    int64_t active;        /* the use of the calls that are not quiet */
    int64_t running;       /* the use of the calls that are not paused */
    int64_t released;      /* what the calls so far will give back when they reply */
    int64_t needed;        /* what must stay free for those calls to finish */
    int64_t released_soon; /* this and the next: the same two, if the calls that are idle never reply */
    int64_t kept;
    int64_t expected; /* what those calls are about to take */
};

/* A limit that makes calls wait: a session's, a user's or the host's. */
struct wait_level {
    struct wait_level *above; /* the next such limit, or NULL */
    int64_t max[WAIT_METERS]; /* WAIT_UNBOUNDED if there is none */
    int64_t use[WAIT_METERS];

    /* wait_plan() sets the rest. */
    const struct wait_call *first; /* the oldest call for which room is kept, or NULL */
    int64_t calls;
    int64_t starting; /* see wait_count_starting() */
    struct wait_bounds bounds[WAIT_METERS];
    bool is_stuck[WAIT_METERS]; /* the limit would be reached even if every call that runs were to end */
    struct wait_sums sums[WAIT_METERS];
};

/* What a call lacks. `level` is NULL if it lacks nothing. */
struct wait_shortage {
    const struct wait_level *level;
    enum wait_meter meter;
};

/* How a call has grown lately. wait_measure() keeps it, and zero is a new call. */
struct wait_growth {
    int64_t window_began;
    int64_t at_window[WAIT_METERS]; /* its use at that time */
    int64_t in_last_window[WAIT_METERS];
    int64_t active_at;
    int64_t since_active[WAIT_METERS];
};

struct wait_call {
    struct wait_level *level; /* the nearest; NULL if the call takes no part */
    int64_t use[WAIT_METERS];
    int64_t limit[WAIT_METERS];        /* its own, or WAIT_UNBOUNDED */
    int64_t lowest_above[WAIT_METERS]; /* of the limits that it shares, whether or not they make it wait */
    bool awaits_reply;
    bool is_idle;    /* it has not grown in the last WAIT_IDLE_AFTER_MS */
    bool is_quiet;   /* it has not grown for a while, so its end is not counted on */
    unsigned wanted; /* a bit for each meter that it is paused for; 0 while it runs */
    struct wait_growth growth;

    /* wait_plan() sets the rest. */
    int64_t most[WAIT_METERS]; /* the call is to be paused beyond this; WAIT_UNBOUNDED if its levels decide */
    struct wait_shortage shortage; /* why a paused call must stay so */
};

/* Records the call's present use, and sets `is_idle` and `is_quiet`. Times are in milliseconds. */
void wait_measure(struct wait_call *call, const int64_t use[static WAIT_METERS], int64_t now,
                  int64_t quiet_after);

/* Fills in the levels and the calls. `calls` are in order, and all of their levels are among `levels`. */
void wait_plan(struct wait_level *const *levels, size_t level_count, struct wait_call *const *calls,
               size_t call_count);

/* These two follow wait_plan(). The first counts a call that has been let in and has no process yet, as if it
 * were small. The second says what one more such call would lack. */
void wait_count_starting(struct wait_call call);
struct wait_shortage wait_shortage_at_start(const struct wait_level *nearest);

/* The turn of a call that is held. Held calls start in the order of their turns, so each user's next call
 * comes before anyone's next but one. `users_last` is the turn of that user's last held call, or 0, and
 * `served` is the highest turn that has been let in. */
static inline uint64_t wait_turn(uint64_t users_last, uint64_t served)
{
    return (users_last > served ? users_last : served) + 1;
}
