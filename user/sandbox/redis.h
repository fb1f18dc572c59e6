/* The ledger that replicas share: one JSON value in their store, copied into SQLite in memory for each step.
 */
#pragma once

#include "sandbox/transaction.h"

/* Runs the step's `transact` on the copy, and stores the result unless another replica came first. */
int mirror_transact(struct remote *remote, struct step *step, int (*transact)(void *step),
                    struct error *error);
