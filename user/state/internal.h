/* The members of struct state. Only user/state includes this. */
#pragma once

#include "state/database.h"
#include "state/refunds.h"
#include "state/state.h"

struct state {
    struct database *database; /* NULL: all is in memory */
    struct counters *memory;
    bool keeps_sessions;
    int64_t pruned;
    struct refunds refunds;
    struct table overdue_locks; /* a set: see permit_lock.h */
    struct redis *redis;        /* NULL: no replica shares its counters */
    int64_t skew;               /* how far the clock of `redis` was last ahead of this one */
};

/* The owner of a session's counters. The caller frees it. */
char *state_session_owner(const char *session);
/* Gives back the amounts in `list`. Only the members of `call` that identify it are read. */
void state_refund(struct state *state, const struct state_call *call, const struct pending_refund *list,
                  int64_t now);
