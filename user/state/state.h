/* What a daemon remembers: its counters, in memory or in a directory that daemons share. */
#pragma once

#include <sys/types.h>

#include "policy/policy.h"

enum {
    STATE_MAX_CHARGES = 2 * POLICY_MAX_CHARGES, /* the ceiling's and the user's */
    STATE_MAX_COUNTERS = 4096,                  /* stored for one uid */
    STATE_MAX_RECEIPTS = 8192, /* how many of a session's latest calls are recognised if repeated */
};

struct redis;
struct state;

/* With no `directory`, nothing outlasts the daemon. A session's own counters outlast it only with
 * `keeps_sessions`. */
int state_open(const char *directory, bool keeps_sessions, struct state **opened, struct error *error);
void state_free(struct state *state);
/* From now on, grant and global counters are in `redis`, which it borrows. */
void state_use_redis(struct state *state, struct redis *redis);
/* The database, which the caller only borrows, or NULL if there is none. */
struct database *state_database(const struct state *state);

struct state_call {
    uid_t uid;
    const char *session; /* its id */
    const char *name;
    const char *grant;
    int64_t number;
    bool again;      /* an earlier daemon may have counted it */
    bool observe;    /* as in claims_decide() */
    int64_t lead_ms; /* for permits: the amounts are dated this much later */
    const struct charge *charges;
    size_t charge_count; /* at most STATE_MAX_CHARGES */
};

/* Whose counters the call uses in each scope. The caller frees each. */
void state_name_owners(const struct state_call *call, char *owners[static SCOPE_GLOBAL + 1]);

/* Counts a call, and has stored that by the time it returns. Returns 0; or -EDQUOT with `denial` set; or
 * -EIO with `error` set, if it could not be stored and so nothing was counted. */
int state_admit(struct state *state, const struct state_call *call, int64_t now,
                struct counter_denial *denial, struct error *error);

/* Ends a call. Only the members of `call` that identify it are read. With `refund`, its refundable amounts
 * are given back, once. Only the daemon that counted them knows them, and a refund that cannot be stored is
 * lost. */
void state_settle(struct state *state, const struct state_call *call, bool refund, int64_t now);

/* Drops all that belongs to a session that has ended. Accepts a NULL `state`. */
void state_forget_session(struct state *state, const char *session);
/* The same for every stored session but those that `is_live` knows. */
void state_prune_sessions(struct state *state, bool (*is_live)(const char *session, void *context),
                          void *context);
