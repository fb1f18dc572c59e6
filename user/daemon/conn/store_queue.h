/* Does the work on the counters and the ledger. With --counters that waits for the network, so it is done in
 * a thread, in order, and only that thread touches either. Otherwise it is done at once. */
#pragma once

#include "daemon/conn/connection.h"

enum {
    STORE_QUEUE_MAX_TASKS = 4 * CALL_MAX_IN_FLIGHT, /* that wait, for one connection */
};

struct store_task {
    /* May use the daemon's state and ledger, and the members of the store task but `session` and `peer`. May
     * be NULL. */
    void (*run)(struct store_task *task);
    /* In the event loop. May be NULL. */
    void (*finish)(struct store_task *task);
    const cJSON *message;
    cJSON *answer; /* `finish` may take it */

    struct daemon *daemon;
    struct session *session; /* each is NULL once it is gone */
    struct connection *connection;
    struct session_ledger *session_ledger;
    struct ledger_client client;   /* with no holder */
    char counted_as[CALL_ID_SIZE]; /* the id of the session, or of its client */
    bool observe;

    cJSON *records; /* for the audit log */
    char *rule;     /* what denies a call, or NULL */
    bool binding;   /* even under `observe` */
    int result;
    struct error error;

    TAILQ_ENTRY(store_task) link;
    int64_t deadline;
    bool left_unstored; /* after it, changes to the ledger waited for the store */
};

/* One that borrows all from the session. */
struct store_task store_task_of(struct session *session, const cJSON *message,
                                void (*run)(struct store_task *task),
                                void (*finish)(struct store_task *task));
/* Takes over the answer. What the store task borrows is copied if it has to wait. */
void store_queue_submit(struct store_task *task);

/* Gives the daemon's state and ledger to a thread, and makes them use the store at `address`. */
struct store_queue *store_queue_new(struct daemon *daemon, const struct redis_address *address);
/* Does what is waiting first, and answers no one. Accepts NULL. */
void store_queue_free(struct store_queue *store_queue);
/* `gone` is a session or a connection that is about to be freed. Accepts a NULL `clerk`. */
void store_queue_forget(struct store_queue *store_queue, const void *gone);
