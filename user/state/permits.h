/* Permits: a block of calls that are counted in advance, so that each of them needs no transaction. What is
 * not used is given back. A daemon that dies gives nothing back, so a block is at most 1% of a `max`. */
#pragma once

#include "state/state.h"

enum {
    PERMITS_VALID_MS = 100, /* they must be used, and returned, within this time */
};

struct permits;

/* Counts a block of calls that each have the charges of `call`, and borrows its texts. Returns NULL if the
 * counters are too small or too full for that, or of a kind that permits could not keep exact. */
struct permits *permits_take(struct state *state, const struct state_call *call, int64_t now);
int64_t permits_left(const struct permits *permits);
/* Returns false if none is left. */
bool permits_use(struct permits *permits);
/* Gives back those that are left, and frees `permits`, which may be NULL. */
void permits_return(struct permits *permits, int64_t now);
