/* A session's dealings with the ledger of sandboxes. docs/control.md has the messages. */
#pragma once

#include "daemon/conn/store_queue.h"
#include "policy/sandbox.h"
#include "sandbox/ledger.h"

/* Only chores use `owner`. */
struct custody {
    char *owner_name;
    struct estate *estate;
};

/* Gives the session a custody, unless it has one. */
void custody_begin(struct session *session);

/* For the chore of an `admit`: takes the slots that it asks for. Returns NULL, or the rule that denies the
 * call, which the caller frees; the answer then says why, and `binding` whether that holds even under
 * --observe. */
char *custody_reserve(struct chore *chore, bool *binding);
/* Gives them back, for a call that is denied after all. */
void custody_release(struct chore *chore);
/* The handlers of `sandbox` and `due`. */
int custody_report(struct peer *peer, const cJSON *message, struct error *error);
int custody_due(struct peer *peer, const cJSON *message, struct error *error);

/* Their work, which an estate also does. Each takes a message of that kind; the second leaves `orders` to
 * `finish`. */
void custody_store(struct session *session, const cJSON *report);
void custody_order(struct session *session, const cJSON *due, void (*finish)(struct chore *chore));

/* Frees the session's slots, and leaves its sandboxes to the next. */
void custody_end(struct session *session);
/* For the session's last chore, once its estate is freed. */
void custody_free(struct custody *custody);

/* Leaves an event about a sandbox for the audit log. `session` is its id. */
void custody_log(struct chore *chore, const char *event, const char *session,
                 const struct ledger_entry *entry, const char *reason);
