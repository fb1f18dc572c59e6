/* A daemon's copy of the stored ledger. While the store is failing, transactions run on this copy in memory,
 * so that sandboxes can still be destroyed. Their changes are merged into the store once it works again. */
#pragma once

#include "state/database.h"

/* Zero it. */
struct ledger_copy {
    char *stored;              /* the store's dump when it was last read; NULL if it never was */
    struct database *database; /* NULL unless it has changes that the store lacks */
    int64_t read_at;           /* this and the next two are monotonic times, or 0 */
    int64_t failed_at;
    int64_t recovered_at;
};

/* Call at the start of a transaction on `store`, to add the copy's changes to it. The copy stays correct even
 * if that transaction fails. */
int ledger_copy_merge_into(struct ledger_copy *copy, struct database *store);
/* Call after a transaction on `file` has failed. Brings the copy up to date, if the file can still be
 * read. */
void ledger_copy_read_file(struct ledger_copy *copy, struct database *file);
/* Whether the store should be read again, for the changes of other daemons. */
bool ledger_copy_is_stale(const struct ledger_copy *copy);
/* Call once a transaction has been stored. Takes over `dump`, the store's new content, which may be NULL
 * unless the copy is stale. */
void ledger_copy_note_success(struct ledger_copy *copy, char *dump);

/* Makes `database`, unless it exists. */
int ledger_copy_open(struct ledger_copy *copy, struct error *error);
/* Whether the store has failed too recently for a routine transaction to try it. */
bool ledger_copy_failed_recently(const struct ledger_copy *copy);
/* For how long sessions have been able to renew their leases in the store. */
int64_t ledger_copy_uptime(const struct ledger_copy *copy);

/* Whether it holds a sandbox that the store lacks. */
bool ledger_copy_has_new_sandbox(const struct ledger_copy *copy);
/* Lists on stderr the changes that are lost with the copy, and leaves it zeroed. */
void ledger_copy_release(struct ledger_copy *copy);
