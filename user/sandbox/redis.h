/* The ledger that replicas share. It is one JSON value in Redis, which is loaded into SQLite in memory for
 * each transaction. */
#pragma once

#include "sandbox/transaction.h"

/* Runs `transact` on the loaded value and stores the result. If another replica has changed the value
 * meanwhile, it starts again. */
int redis_ledger_transact(struct redis *redis, struct transaction *transaction,
                          int (*transact)(void *transaction), struct error *error);
