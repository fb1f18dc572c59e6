/* A client's dealings with the ledger of sandboxes. docs/internals/control.md has the messages. */
#pragma once

#include "daemon/conn/store_queue.h"

/* It is the `context` of the client's store tasks. */
struct session_ledger {
    char *owner_name; /* only store tasks use it */
    struct orphan_destroy
        *orphan_destroy; /* only the event loop uses it; NULL but for a session's own client */
};

/* Its data on a client is the session_ledger, which is NULL until the client deals with a sandbox. */
extern struct feature sandboxes_feature;

/* Makes it if need be. */
struct session_ledger *session_ledger_of(struct client *client);
/* Submits a store task for the client. `message` may be NULL. */
void session_ledger_submit(struct client *client, const struct control_message *message, store_step *run,
                           store_step *finish);

/* The client for which such a task runs. */
struct ledger_client session_ledger_client(const struct store_task *task);
/* Converts the kinds that a gate has described, and returns how many were valid. */
size_t session_ledger_read_kinds(const struct store_task *task, const struct kind_description *given,
                                 size_t given_count, struct ledger_kind kinds[static LEDGER_MAX_KINDS]);

/* The `run` of a task for a `sandbox` message. */
store_step session_ledger_store;

/* The hooks of struct feature that have the same names. */
void session_ledger_prepare_slots(struct store_task *task, struct client *client);
store_step session_ledger_reserve_slots;
store_step session_ledger_release_slots;

/* Frees the client's slots, and leaves its sandboxes to the next session. */
void session_ledger_end(struct client *client);
void session_ledger_free(struct client *client);

/* Leaves an event about a sandbox for the audit log. `session` is the id of the session to log it for.
 * Returns the record, which the task owns, or NULL if there is no log. */
cJSON *session_ledger_log(struct store_task *task, const char *event, const char *session,
                          const struct ledger_entry *entry, const char *reason);
