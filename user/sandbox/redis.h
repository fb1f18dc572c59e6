/* The ledger that replicas share: one JSON value in their store, copied into SQLite in memory for each step.
 */
#pragma once

#include "sandbox/transaction.h"

/* Runs the step's `transact` on the copy, and stores the result unless another replica came first. */
int redis_ledger_transact(struct redis *remote, struct transaction *step, int (*transact)(void *step),
                          struct error *error);
