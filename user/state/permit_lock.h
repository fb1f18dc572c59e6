/* Shows other daemons that a stored counter includes permits, some of which may yet come back. The daemon
 * that has them holds a shared lock on one byte of the state directory for each such counter. The lock goes
 * when that daemon dies. */
#pragma once

#include "state/state.h"

/* Locks the stored counters of the call. Closing `lock` unlocks them. It stays -1 if there is none. */
int permit_lock_take(const struct state *state, const struct state_call *call, int *lock);
/* Whether anyone has permits of the counter of this charge of the call, and may soon return them. That is not
 * so for a lock which has outlasted a wait, until it has been seen free. */
bool permit_lock_is_worth_waiting(struct state *state, const struct state_call *call, size_t charge);
/* Waits until that lock is free, but no longer than a transaction would. */
void permit_lock_await(struct state *state, const struct state_call *call, size_t charge);
