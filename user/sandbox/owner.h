/* A session's name in the ledger, from which any daemon can tell whether its gate still runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    LEDGER_OWNER_RENEWAL_MS = 5000,
    /* A gate on another boot or in another pid namespace cannot be seen. It counts as live for this long
     * after it last renewed its lease. */
    LEDGER_OWNER_LEASE_MS = 30000,
};

char *ledger_owner_name(pid_t gate, uint64_t start_time, const char *session);
/* `silence` is how long ago it last renewed its lease. */
bool ledger_owner_is_live(const char *name, int64_t silence);
