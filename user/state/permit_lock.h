/* Shows other daemons that a stored counter includes permits, some of which may yet come back. The daemon
 * that has them holds a shared lock on one byte of the state directory for each such counter. The lock goes
 * when that daemon dies. */
#pragma once

#include "state/state.h"

/* Locks the stored counters of the call. Closing `lock` unlocks them. It stays -1 if there is none. */
int permit_lock_take(const struct state *state, const struct state_call *call, int *lock);
/* Whether anyone has permits of a stored counter of the call. */
bool permit_lock_is_held(const struct state *state, const struct state_call *call);
/* Waits until nobody has, but no longer than a transaction would. */
void permit_lock_await(const struct state *state, const struct state_call *call);
