/* What a daemon remembers of a stored ledger. While the store fails, steps are taken on a copy in memory, so
 * destroying needs no write. Their changes are merged into the store once it works again. */
#pragma once

#include "state/database.h"

/* Zero it. */
struct ledger_copy {
    char *stored;              /* the store's dump when it was last read; NULL if it never was */
    struct database *database; /* NULL unless it has steps that the store lacks */
    int64_t read_at;           /* this and the next two are monotonic times, or 0 */
    int64_t failed_at;
    int64_t recovered_at;
};

/* For the start of a transaction on `store`: adds the copy's changes to it. The copy stays right even if that
 * transaction fails. */
int ledger_copy_merge_into(struct ledger_copy *copy, struct database *store);
/* For after a transaction on `file` has failed: brings the copy up to date, if the file can still be read. */
void ledger_copy_read_file(struct ledger_copy *copy, struct database *file);
/* Whether the store should be read again, for the changes of other daemons. */
bool ledger_copy_is_stale(const struct ledger_copy *copy);
/* A transaction has been stored. Takes over `dump`, its result, which may be NULL unless the copy is stale.
 */
void ledger_copy_note_success(struct ledger_copy *copy, char *dump);

/* Makes `database`, unless it exists. */
int ledger_copy_open(struct ledger_copy *copy, struct error *error);
/* Whether the store has failed too recently for a routine step to try it. */
bool ledger_copy_is_resting(const struct ledger_copy *copy);
/* For how long sessions have been able to renew their leases in the store. */
int64_t ledger_copy_uptime(const struct ledger_copy *copy);

/* Whether it holds a sandbox that the store lacks. */
bool ledger_copy_has_new_sandbox(const struct ledger_copy *copy);
/* Names on stderr what is lost with it, and leaves it zeroed. */
void ledger_copy_release(struct ledger_copy *copy);
