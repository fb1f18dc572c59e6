/* One round of deciding who waits: it reads what each call uses, asks rules/waiting.h, and then pauses,
 * resumes and lets in. */
#pragma once

#include "base/io/worker.h"
#include "daemon/waiting/held.h"
#include "daemon/waiting/resumer.h"

/* The feature's data on the daemon. */
struct waiting {
    struct daemon *daemon;
    struct event *timer; /* for the next round */
    struct worker *freezer;
    struct resumer resumer;
    bool resumer_failed; /* at the last try, which has been reported */
    bool was_full;       /* the map `wait_stops`, in the last round */

    struct table levels; /* by the serials of their budgets, as is `waiters` */
    struct table waiters;
    struct table rules; /* what the probe has been given, by the index of each budget */
    struct held_calls held;
    bool has_paused_calls;
    int64_t told_at; /* when the gates of paused calls were last told so */
};

/* Also sets the timer, if another round is needed. */
void round_run(struct waiting *waiting);
