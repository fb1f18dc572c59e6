/* A session's dealings with the ledger of sandboxes. docs/control.md has the messages. */
#pragma once

#include "daemon/peer.h"
#include "policy/sandbox.h"
#include "sandbox/ledger.h"

struct custody {
    char *holder;
    cJSON *backlog; /* reports that could not be stored yet, oldest first */
    struct estate *estate;
};

/* Takes the slots that an `admit` asks for. Returns NULL, or the rule that denies the call, which the caller
 * frees; `verdict` then says why, and `binding` whether that holds even under --observe. */
char *custody_reserve(struct session *session, const cJSON *admit, cJSON *verdict, bool *binding);
/* Gives them back, for a call that is denied after all. */
void custody_release(struct session *session, const cJSON *admit);
/* The handlers of `sandbox` and `due`. */
int custody_report(struct peer *peer, const cJSON *message, struct error *error);
int custody_due(struct peer *peer, const cJSON *message, struct error *error);

/* Their work, which an estate also does. Each takes a message of that kind; the second gives `orders`. */
void custody_store(struct session *session, const cJSON *report);
cJSON *custody_order(struct session *session, const cJSON *due);

/* Frees the session's slots, and leaves its sandboxes to the next. */
void custody_end(struct session *session);
void custody_free(struct custody *custody);

/* Writes an event about a sandbox to the audit log. `session` is its id. */
void custody_log(struct daemon *daemon, const char *event, const char *session,
                 const struct ledger_entry *entry, const char *reason);
