/* The daemon as its features see it: the core, with the connections and the stores around it. */
#pragma once

#include "audit/audit.h"
#include "daemon/conn/feature.h"
#include "protocol/notifier.h"
#include "sandbox/ledger.h"
#include "state/state.h"

struct services {
    struct daemon daemon;                          /* first, so that services_of() can convert it */
    struct feature *features[MAX_SUBSCRIBERS + 1]; /* ends with NULL */
    request_handler *handlers[OP_COUNT];

    struct audit *audit; /* NULL: no log */
    struct state *state;
    struct ledger *ledger;
    struct event *ledger_retry;      /* NULL until a change to the ledger could not be stored */
    struct store_queue *store_queue; /* NULL with no --counters */
    struct notifier *notifier;       /* NULL with no --notify */
    bool is_watched;                 /* a feature wants every record, and what gates know of their tools */
    bool has_history;                /* a feature answers the hook ask_history */
    bool is_uninstalled; /* no daemon will follow this one, so it must not leave its probe pinned */
    bool binds_low_port; /* a feature may have to take a port below 1024 again */

    /* Why the host's daemon runs on the last good version of a file. NULL while it runs on the file itself.
     */
    const char *policy_fault;
    const char *config_fault;

    TAILQ_HEAD(, connection) connections;
    size_t max_sessions;           /* for each user */
    char *address;                 /* on which a private daemon listens, or NULL */
    struct credentials owner_gate; /* its gate, if that may open sessions at that address; else pid 0 */
};

static inline struct services *services_of(const struct daemon *daemon)
{
    return (struct services *)daemon;
}

/* As PUBLISH() and ASK(), for the hooks of struct feature. */
#define TELL_FEATURES(daemon, hook, ...) CALL_EACH(services_of(daemon)->features, hook, __VA_ARGS__)
#define ASK_FEATURES(daemon, hook, ...) CALL_UNTIL_ANSWER(services_of(daemon)->features, hook, __VA_ARGS__)
