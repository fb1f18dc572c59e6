/* The daemon: what all of its sessions share. One event loop, and nothing in it blocks. */
#pragma once

#include <event2/event.h>

#include "audit/audit.h"
#include "base/callback.h"
#include "base/list.h"
#include "base/proc/credentials.h"
#include "base/table.h"
#include "daemon/approvals/approvers.h"
#include "daemon/core/ceiling.h"
#include "daemon/dashboard/subscriber.h"
#include "probe/budget.h"
#include "protocol/notifier.h"
#include "sandbox/ledger.h"
#include "state/address.h"
#include "state/state.h"

/* A limit of several calls that was reached, and is not reported again until `rearm` fires. */
struct shared_limit_state {
    struct event *rearm;
    uint32_t handled; /* bits of budget.hit */
    uint32_t logged;  /* limits whose refusals are in the audit log */
};

struct daemon {
    struct event_base *base;
    struct audit *audit; /* NULL: no log */
    struct state *state;
    struct ledger *ledger;
    struct event *ledger_retry;      /* NULL until a change to the ledger could not be stored */
    struct store_queue *store_queue; /* NULL with no --counters */
    TAILQ_HEAD(, session) sessions;
    TAILQ_HEAD(, session) unsettled;
    struct event *settle;

    TAILQ_HEAD(, connection) connections;
    size_t max_sessions;              /* for each user */
    TAILQ_HEAD(, approval) approvals; /* oldest first */
    TAILQ_HEAD(, stop) stops;         /* newest first */
    struct approvers approvers;
    struct notifier *notifier;
    struct subscriber *subscriber; /* NULL with no dashboard */
    struct ceiling *ceiling;
    bool pinned;
    bool leaving; /* it exits once its sessions are closed, whatever they keep running */
    bool is_private;
    char *address;                 /* on which a private one listens, or NULL */
    struct credentials owner_gate; /* its gate, if that may open sessions there; else pid 0 */
    bool no_probe;
    struct probe *probe;  /* NULL until daemon_arm() */
    struct drain *drains; /* the pinned probes of other layouts */
    struct job **jobs;    /* by the index of their budgets */
    struct limits host;
    struct shared_limit_state limit_state;
    size_t cpu_sessions; /* those that have needed cpu_time */

    struct event *events_readable;
    struct event *events_batch;

    TAILQ_HEAD(, container) containers;
    struct worker *engine_worker;  /* NULL until an engine is first asked */
    struct worker *walk_worker;    /* NULL until a running server is first fenced */
    struct worker *release_worker; /* apart, since reading a server's command lines can block without end */
    struct worker *log_worker;     /* NULL until the audit log is first read */
    struct sampler *sampler;
    struct cgroup_config *cgroup_config;
    struct event *reaper;
    int reaper_delay;
    bool reaper_starved;    /* its last round lacked a descriptor */
    struct table killed;    /* a set: the processes that had SIGKILL and were still there in the last round */
    size_t in_flight_count; /* of all sessions */
};

struct daemon_options {
    const char *audit_path;  /* NULL: no audit log */
    uint64_t audit_size;     /* at which it rotates; 0: the default */
    const char *state_path;  /* NULL: counters last as long as the daemon */
    const char *cgroup_path; /* NULL: systemd's scopes, if any */
    struct redis_address counters;
    struct subscriber *subscriber; /* may be NULL */
    bool is_private;
    bool no_probe;
};

int daemon_new(const struct daemon_options *options, struct daemon **created, struct error *error);
void daemon_free(struct daemon *daemon);

/* Instead of daemon_free(), just before exit: writes out the log and the state, and leaves the kernel as it
 * is. */
void daemon_hand_over(struct daemon *daemon);

/* Loads the probe, with room for about this many processes. `pin_path` may be NULL. */
int daemon_arm(struct daemon *daemon, uint64_t processes, const char *pin_path, struct error *error);
/* Takes over `ceiling`, which may be NULL. It binds the host and every session at once, and calls from the
 * next. */
void daemon_set_ceiling(struct daemon *daemon, struct ceiling *ceiling);
void daemon_end_sessions(struct daemon *daemon, const char *reason);

struct event *daemon_timer(struct daemon *daemon, event_callback_fn callback, void *context);
/* Makes it fire `timeout` after the monotonic time `start`, or never if that is unlimited. */
void daemon_set_deadline(struct event *timer, int64_t start, uint64_t timeout);