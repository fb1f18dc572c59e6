/* The store of sandboxes. Each function is one atomic step, whichever daemons share the store, and returns
 * -EIO with `error` set if nothing could be done. Times are of the wall clock.
 *
 * While the store fails, only ledger_reserve() and ledger_forget() must fail. The other steps are taken on
 * what this process remembers of the ledger, and are stored later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    LEDGER_MAX_ENTRIES = 4096, /* for one uid */
    LEDGER_MAX_ORDERS = 64,    /* that one session works on at a time */
    LEDGER_ORDER_LIFE = 90000, /* after which a destroy that was never reported is ordered again */
    LEDGER_FIRST_RETRY = 500,
    LEDGER_SLOWEST_RETRY = 300000,
    LEDGER_CLOCK_TOLERANCE_MS = 60000,
};

struct ledger;
struct database;
struct redis;

/* The session that acts. */
struct ledger_client {
    uid_t uid;
    const char *name;
    const char *grant;
    const char *session;
    const char *owner_name; /* see owner.h */
};

struct ledger_kind {
    const char *name;
    bool ceiling;     /* the host's ceiling names it */
    int64_t max_live; /* -1: no limit */
    bool observed;    /* its limits are only reported */
};

struct ledger_entry {
    struct ledger_client client; /* that created it; no owner once that session is over */
    struct ledger_kind kind;
    int64_t number; /* of the call */
    const char *id; /* NULL while it is being created */
    bool numeric;
    const char *params; /* the members of those of the call that destroys it, or NULL */
    int64_t created;
    int64_t expires; /* 0: never */
    bool ends_with_session;
    const char *reason; /* why it is due to be destroyed, or NULL */
    bool ordered;       /* a destroy is under way */
    int64_t failures;
    const char *failure; /* the last */
    int64_t retry;       /* when it is ordered again; with no `reason`, an earlier end of its ttl, or 0 */
    bool unstored;       /* the store has failed, so this is only what the process remembers */
};

/* Is told of the entries that a step concerned, once that step is taken. */
struct ledger_visitor {
    void (*visit)(const struct ledger_entry *entry, void *context);
    void *context;
};

/* Borrows `database`. With none, the ledger lasts as long as the process. */
struct ledger *ledger_new(struct database *database);
/* From now on the ledger is in `remote`, which it borrows. */
void ledger_share(struct ledger *ledger, struct redis *remote);
/* Whether steps wait to be stored. */
bool ledger_has_unstored(const struct ledger *ledger);
/* Whether one of them recorded a sandbox that still exists. */
bool ledger_has_unstored_sandbox(const struct ledger *ledger);
/* Whether this process has needed the store, and has never been able to read it. */
bool ledger_is_unread(const struct ledger *ledger);
/* Stores the steps that wait. */
int ledger_flush(struct ledger *ledger, struct error *error);
/* Does that for the last time, and names on stderr what is lost if it fails. */
void ledger_close(struct ledger *ledger);
/* Closes it too. Accepts NULL. */
void ledger_free(struct ledger *ledger);
DEFINE_CLEANUP(struct ledger *, ledger_free)

/* Takes a slot of each kind for call `number`, or of none. Sets `full` to the index of a kind that has none
 * left, or to -1. One that is only observed gets its slot all the same. */
int ledger_reserve(struct ledger *ledger, const struct ledger_client *client, int64_t number,
                   const struct ledger_kind *kinds, size_t count, int *full, struct error *error);
/* Frees the slots of call `number` that have no id. */
int ledger_release(struct ledger *ledger, const struct ledger_client *client, int64_t number,
                   struct error *error);
/* Puts a sandbox into its call's slot, or a new one. Visits it unless it was known already. */
int ledger_record(struct ledger *ledger, const struct ledger_entry *entry, struct ledger_visitor visitor,
                  struct error *error);
/* The sandbox no longer exists. */
int ledger_remove(struct ledger *ledger, const struct ledger_client *client, const struct ledger_kind *kind,
                  const char *id, struct ledger_visitor visitor, struct error *error);
/* A destroy that was ordered has failed, and is due again after a pause. */
int ledger_postpone(struct ledger *ledger, const struct ledger_client *client, const struct ledger_kind *kind,
                    const char *id, const char *failure, struct ledger_visitor visitor, struct error *error);

struct ledger_round {
    const struct ledger_kind *kinds; /* that the session can destroy */
    size_t count;
    bool ending;  /* so its own sandboxes are due, if they end with it */
    bool eager;   /* no pause after a failure is waited out */
    int64_t next; /* set to when another is due, or to 0 */
};

/* Orders the session to destroy those that are due, and renews its lease. */
int ledger_order(struct ledger *ledger, const struct ledger_client *client, struct ledger_round *round,
                 struct ledger_visitor visitor, struct error *error);
/* The session is over: frees its slots, and leaves its sandboxes to the server's next session. */
int ledger_leave(struct ledger *ledger, const char *owner_name, struct error *error);
/* Visits the sandboxes that the session has left though they are due. */
int ledger_list_overdue(struct ledger *ledger, const struct ledger_client *client,
                        struct ledger_visitor visitor, struct error *error);

/* An operator's steps, on the entries of `uid`, or on all for root. Only root forgets the ceiling's. */
int ledger_list(struct ledger *ledger, uid_t uid, struct ledger_visitor visitor, struct error *error);
int ledger_condemn(struct ledger *ledger, uid_t uid, const char *id, struct ledger_visitor visitor,
                   struct error *error);
int ledger_forget(struct ledger *ledger, uid_t uid, const char *id, struct ledger_visitor visitor,
                  struct error *error);
