/* Rate counters. Pure: the caller supplies the time and keeps the store. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "policy/window.h"

enum {
    COUNTER_MAX_NAME = 1024, /* bytes */
};

enum scope {
    SCOPE_SESSION,
    SCOPE_GRANT,
    SCOPE_GLOBAL,
};

const char *scope_name(enum scope scope);
int scope_parse(const char *text, enum scope *scope);

/* What one call asks of one counter. */
struct charge {
    const char *counter;
    enum scope scope;
    int64_t window; /* milliseconds */
    double max;
    double amount;
    bool ceiling;       /* of the host's policy, and so counted apart from the user's own */
    bool calendar;      /* the window does not slide: it starts at each multiple of its length */
    bool below;         /* the count must stay under `max` */
    bool refundable;    /* a JSON-RPC error gives the amount back */
    bool has_lower_max; /* another limit of the policy has the same counter, with a smaller `max` */
};

bool charge_equal(const struct charge *a, const struct charge *b);
/* Adds the charge's amount to its window. Returns the time under which window_refund() finds it. */
int64_t charge_take(const struct charge *charge, struct window *window, int64_t now);

/* Whose counters a call uses. Each is opaque text that the daemon derives; owners[scope] picks one. */
struct counter_owners {
    const char *owner[SCOPE_GLOBAL + 1];
};

struct counter_denial {
    size_t charge;       /* index of the first charge that does not fit */
    int64_t retry_after; /* milliseconds until all of them would, or -1 for never */
};

/* A charge with the window of its counter. Claims on one counter have the same pointer. */
struct claim {
    const struct charge *charge;
    struct window *window;
    bool granted; /* the caller must add the charge's amount to the window */
    bool redated; /* the window has changed, and must be stored even if the claim is not granted */
};

/* Grants every claim or none. Returns 0, or -EDQUOT with `denial` set. Under `observe` a call that only the
 * user's own counters deny still runs, so the ceiling's claims are granted all the same. */
int claims_decide(struct claim *claims, size_t count, bool observe, int64_t now,
                  struct counter_denial *denial);

/* Counters in memory. */
struct counters;

struct counters *counters_new(void);
void counters_free(struct counters *counters);
/* How many it holds. Those with nothing left in their windows are dropped as calls go by. */
size_t counters_count(const struct counters *counters);

/* A counter is known by its owner, name and window, and by whether it is the ceiling's. This creates it if
 * need be. The pointer lasts until the next sweep. */
struct window *counters_window(struct counters *counters, const char *owner, const struct charge *charge);
/* Call it once for each call. `now` is in milliseconds. */
void counters_sweep(struct counters *counters, int64_t now);

/* Sweeps, decides as claims_decide() does, and takes what is granted. */
int counters_admit(struct counters *counters, const struct counter_owners *owners,
                   const struct charge *charges, size_t count, int64_t now, struct counter_denial *denial);

/* Drops the counters of one owner, as at the end of a session. */
void counters_forget(struct counters *counters, const char *owner);
