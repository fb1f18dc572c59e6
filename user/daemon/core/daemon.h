/* The core of the daemon: what all of its sessions share. It has one event loop, in which nothing blocks. */
#pragma once

#include "base/callback.h"
#include "base/list.h"
#include "base/table.h"
#include "daemon/core/ceiling.h"
#include "daemon/core/events.h"
#include "probe/processes.h"

/* A limit of several calls that was reached, and is not reported again until `rearm` fires. */
struct shared_limit_state {
    struct event *rearm;
    uint32_t handled; /* the bits of budget.hit that have been acted on */
    uint32_t logged;  /* a bit for each observed limit that has been reported */
};

struct daemon {
    struct event_base *base;
    struct subscriber *subscribers[MAX_SUBSCRIBERS + 1]; /* ends with NULL */
    void *subscriber_data[MAX_SUBSCRIBERS];

    bool is_private;
    bool no_probe;
    bool follows_pods;       /* the uids from POD_FIRST_UID up stand for namespaces */
    bool pinned;             /* the probe and its budgets outlast this process */
    bool leaving;            /* it exits once its sessions are closed, whatever they keep running */
    struct ceiling *ceiling; /* as it was loaded; a session is under its user's */
    struct limits host;
    struct shared_limit_state limit_state;

    TAILQ_HEAD(, user) users;
    struct table users_by_uid;
    struct table owners; /* see user_owner_of() */
    struct directory *directory;
    struct event *overrides_timer;

    TAILQ_HEAD(, session) sessions;
    TAILQ_HEAD(, session) unsettled;
    struct event *settle;
    size_t in_flight_count; /* of all sessions */
    size_t cpu_sessions;    /* those that have needed cpu_time */

    struct probe *probe; /* NULL until daemon_arm() */
    struct job **jobs;   /* by the index of their budgets */
    TAILQ_HEAD(, job) external_jobs;
    struct event *events_readable;
    struct event *events_batch;

    struct event *reaper;
    struct process_list fresh_processes; /* for its next round, if they were read a moment ago */
    int reaper_delay_ms;
    bool reaper_starved; /* its last round lacked a descriptor */
    struct table killed; /* a set: the processes that had SIGKILL and were still there in the last round */
};

/* `daemon` must be zero. Call daemon_release() even after a failure. */
int daemon_init(struct daemon *daemon, bool is_private, bool no_probe, struct error *error);
/* No session may be left, nor any event on its loop that is not the core's. */
void daemon_release(struct daemon *daemon);
/* Appends a subscriber. A subscriber must have the same place in every daemon of a process. */
void daemon_subscribe(struct daemon *daemon, struct subscriber *subscriber);

/* Loads the probe, with room for about this many processes. `pin_path` may be NULL. */
int daemon_arm(struct daemon *daemon, uint64_t processes, const char *pin_path, struct error *error);
/* Takes over `ceiling`, which may be NULL. It binds the host, every user and every session at once, and each
 * call that starts from now on. */
void daemon_set_ceiling(struct daemon *daemon, struct ceiling *ceiling);
/* Tells each session `reason`, and ends it. */
void daemon_end_sessions(struct daemon *daemon, const char *reason);
/* NULL if there is none with this id, which may be NULL. */
struct session *daemon_find_session(const struct daemon *daemon, const char *id);

struct event *daemon_timer(struct daemon *daemon, event_callback_fn callback, void *context);
/* Makes it fire `timeout` after the monotonic time `start`, or never if that is unlimited. */
void daemon_set_deadline(struct event *timer, int64_t start, uint64_t timeout);
