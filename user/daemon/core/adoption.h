/* Rebuilding the sessions and calls of an earlier daemon, whose budgets are still in the pinned probe. */
#pragma once

#include "daemon/core/call.h"

/* What must be known of a session besides its budgets. */
struct saved_session {
    const char *id;
    const char *name;
    const char *grant;
    uid_t uid;
    const struct pod_name *pod; /* or NULL */
    pid_t gate_pid;
    uint64_t gate_start_time;
    struct budget *budget;
    struct budget *pool;
    int64_t began;
    uint32_t output;
    struct resources wanted;
    struct resources stated;
    struct notes notes; /* adoption takes them over */
    bool observe;
    bool started;
    bool ending;
    bool closed;
};

struct saved_call {
    int64_t number;
    int64_t client;
    const char *tool;
    struct budget *budget; /* may be NULL, as may the next two */
    const char *outcome;
    const char *stopped;
    struct limits limits;
    struct notes notes;    /* adoption takes them over */
    struct call_wait wait; /* and this too */
    uint32_t first_epoch;
    uint32_t last_epoch;
    int64_t started;
    bool ended;
    uint32_t reported;
    bool logged;
    bool is_command;
};

struct session *adopt_session(struct daemon *daemon, const struct saved_session *saved);
void adopt_call(struct session *session, const struct saved_call *saved);
/* Once all sessions and calls are back: applies their limits, finds their jobs, and frees the budgets that
 * belong to none of them. */
void adopt_jobs(struct daemon *daemon);

/* Keeps an adopted session until its gate is back or has exited. If the gate has died, it begins to end. */
void adoption_await_gate(struct session *session);
/* The adopted session with this id, if it is waiting for this very gate. It then waits no longer. */
struct session *adoption_claim(struct daemon *daemon, const char *id, const struct credentials *gate);
/* Given the numbers of the calls that the gate has in flight, ends the others, and repeats the stops that
 * the gate may have missed. */
void adoption_reconcile(struct session *session, const int64_t *numbers, size_t count);
