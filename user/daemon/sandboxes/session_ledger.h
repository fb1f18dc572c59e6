/* A session's dealings with the ledger of sandboxes. docs/internals/control.md has the messages. */
#pragma once

#include "daemon/conn/store_queue.h"
#include "policy/sandbox.h"
#include "sandbox/ledger.h"

/* Only store tasks use `owner`. */
struct session_ledger {
    char *owner_name;
    struct orphan_destroy *orphan_destroy;
};

/* Gives the session a session ledger, unless it has one. */
void session_ledger_begin(struct session *session);

/* For the store task of an `admit`: takes the slots that it asks for. Returns NULL, or the rule that denies
 * the call, which the caller frees; the answer then says why, and `binding` whether that holds even under
 * --observe. */
char *session_ledger_reserve(struct store_task *task, bool *binding);
/* Gives them back, for a call that is denied after all. */
void session_ledger_release(struct store_task *task);
/* The handlers of `sandbox` and `due`. */
int session_ledger_report(struct connection *connection, const cJSON *message, struct error *error);
int session_ledger_due(struct connection *connection, const cJSON *message, struct error *error);

/* Their work, which an orphan destroy also does. Each takes a message of that kind; the second leaves
 * `orders` to `finish`. */
void session_ledger_store(struct session *session, const cJSON *report);
void session_ledger_order(struct session *session, const cJSON *due, void (*finish)(struct store_task *task));

/* Frees the session's slots, and leaves its sandboxes to the next. */
void session_ledger_end(struct session *session);
/* For the session's last store task, once its orphan destroy is freed. */
void session_ledger_free(struct session_ledger *session_ledger);

/* Leaves an event about a sandbox for the audit log. `session` is its id. */
void session_ledger_log(struct store_task *task, const char *event, const char *session,
                        const struct ledger_entry *entry, const char *reason);
