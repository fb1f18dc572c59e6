/* Does the work on the counters and the ledger. With --counters that waits for the network, so it is done in
 * a thread, in order, and only that thread touches either. Otherwise it is done at once. */
#pragma once

#include "daemon/conn/connection.h"

enum {
    CLERK_MAX_CHORES = 4 * CALL_MAX_IN_FLIGHT, /* that wait, for one peer */
};

struct chore {
    /* May use the daemon's state and ledger, and the members of the chore but `session` and `peer`. May
     * be NULL. */
    void (*run)(struct chore *chore);
    /* In the event loop. May be NULL. */
    void (*finish)(struct chore *chore);
    const cJSON *message;
    cJSON *answer; /* `finish` may take it */

    struct daemon *daemon;
    struct session *session; /* each is NULL once it is gone */
    struct peer *peer;
    struct custody *custody;
    struct ledger_party party;     /* with no holder */
    char counted_as[CALL_ID_SIZE]; /* the id of the session, or of its party */
    bool observe;

    cJSON *records; /* for the audit log */
    char *rule;     /* what denies a call, or NULL */
    bool binding;   /* even under `observe` */
    int result;
    struct error error;

    TAILQ_ENTRY(chore) link;
    int64_t deadline;
    bool left_unstored; /* after it, changes to the ledger waited for the store */
};

/* One that borrows all from the session. */
struct chore chore_of(struct session *session, const cJSON *message, void (*run)(struct chore *chore),
                      void (*finish)(struct chore *chore));
/* Takes over the answer. What the chore borrows is copied if it has to wait. */
void clerk_submit(struct chore *chore);

/* Gives the daemon's state and ledger to a thread, and makes them use the store at `address`. */
struct clerk *clerk_new(struct daemon *daemon, const struct redis_address *address);
/* Does what is waiting first, and answers no one. Accepts NULL. */
void clerk_free(struct clerk *clerk);
/* `gone` is a session or a peer that is about to be freed. Accepts a NULL `clerk`. */
void clerk_forget(struct clerk *clerk, const void *gone);
