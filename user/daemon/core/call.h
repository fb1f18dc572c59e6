/* A call, from its admission until nothing needs it any more. */
#pragma once

#include "daemon/core/call_wait.h"
#include "daemon/core/session.h"
#include "daemon/rules/facts.h"

enum {
    CALL_MAX_IN_FLIGHT = 4096, /* for one user */
};

/* Under an agent, the calls that hooks announce have numbers above this, and no serial of a job does. */
#define CALL_HOOK_NUMBERS (1LL << 32)

struct call {
    struct session *session;
    TAILQ_ENTRY(call) link; /* in one of the session's in_flight, recent and kept_for_jobs */
    bool is_recent;
    TAILQ_ENTRY(call) unlogged_link;
    int64_t number;
    int64_t client; /* its number, or 0 */
    char id[CALL_ID_SIZE];
    struct call_facts facts;

    /* When a tap saw the server read it and reply: CLOCK_MONOTONIC, in microseconds. */
    int64_t read_at;
    int64_t replied_at;

    bool logged;         /* its end has been published */
    bool saved;          /* a later daemon will find it; the subscriber that saves it sets this */
    bool was_heard_late; /* its end came under a loan */
    struct notes notes;
    char *last_command;
    char *command;          /* the start of the shell command that a hook has announced, or NULL */
    struct buffer programs; /* of an agent's command: see programs_list_covering() */
    bool has_run;           /* it has had a job */
    int64_t timed_from;     /* when its timeouts began, or 0 if they have not */
    struct call_wait wait;

    struct event *timeout;
    struct event *reply_timeout;
    struct event *wait_timer; /* for a call that no reply will end */

    /* It has a budget only while the new-job target names it or it has jobs. */
    struct budget *budget;
    uint32_t reported;        /* the bits of budget.hit that have been acted on */
    uint64_t refusals_logged; /* see refusal.c */
    int64_t cpu_used;         /* microseconds, under budgets that it has given up */
    int64_t disk_written;     /* bytes, likewise */
    int64_t disk_peak;
    size_t jobs;
    size_t live_jobs;
    size_t candidacies; /* jobs that have it as a candidate */
};

struct call_request {
    int64_t number;
    int64_t client;
    const char *tool;
    struct resources resources;
    const char *const *words; /* ends with NULL, and may be NULL */
    const char *command;      /* as in struct call */
    int64_t started;          /* 0: now */
    int64_t read_at;
};

/* The call that these facts are part of. */
static inline struct call *call_of(const struct call_facts *facts)
{
    return (struct call *)((const char *)facts - offsetof(struct call, facts));
}

/* The session's calls as the rules read them. It is valid until a call joins or leaves a list. */
struct session_calls call_lists(const struct session *session);

static inline bool call_is_from_hook(const struct call *call)
{
    return call->session->ops->jobs_are_calls && call->number > CALL_HOOK_NUMBERS;
}

/* Whether it is in flight, or a process that may be its own still runs. */
static inline bool call_is_live(const struct call *call)
{
    return !call->facts.outcome || call->live_jobs || call->facts.shares;
}

/* The call that follows `call` in SESSION_FOREACH_CALL(), or with NULL the first. */
static inline struct call *session_next_call(const struct session *session, const struct call *call)
{
    struct call *next = call ? TAILQ_NEXT(call, link) : TAILQ_FIRST(&session->kept_for_jobs);

    if (!next && (!call || (call->facts.outcome && !call->is_recent)))
        next = TAILQ_FIRST(&session->recent);
    if (!next && (!call || call->facts.outcome))
        next = TAILQ_FIRST(&session->in_flight);
    return next;
}

/* Declares `name`, and visits all calls of a session: the answered ones, and then those in flight. The body
 * must not answer or free one. */
#define SESSION_FOREACH_CALL(name, session) \
    for (struct call * (name) = session_next_call(session, NULL); (name); \
         (name) = session_next_call(session, name))

void call_format_id(const struct session *session, int64_t number, char id[static CALL_ID_SIZE]);

/* What such a call would be held to now. */
struct limits call_limits(const struct session *session, const struct call_request *request);
/* Puts the call's budget into the kernel. The error is the reason for refusing it. */
int call_admit(struct session *session, const struct call_request *request, struct call **started,
               struct error *error);
/* Undoes call_admit(), for a call that was never forwarded. */
void call_withdraw(struct call *call);
/* Two steps of call_admit(), for adoption. call_enlist() puts the call on its lists and starts its timeouts.
 */
struct call *call_new(struct session *session, int64_t number, const char *tool);
void call_enlist(struct call *call);
/* Sets aside a call that an earlier daemon admitted and the gate never heard of. */
void call_disown(struct call *call);
/* The call in flight with this number, or NULL. */
struct call *call_find(const struct session *session, int64_t number);
/* Creates the budget if need be. NULL if the probe's tables are full. */
struct budget *call_budget(struct call *call);

/* Replaces its limits, also in the probe. */
void call_set_limits(struct call *call, const struct limits *limits);

/* Publishes call_changed (events.h). */
int call_save(struct call *call);

/* The static text of an outcome; "error" for one that is unknown. */
const char *call_outcome(const char *text);
/* The gate has the call's reply, or knows that none will come. Reviews the call's limits, so that `stopped`
 * and `notes` hold all that the reply must tell. `replied_at` is as in struct call, or 0. */
void call_reply(struct call *call, const char *outcome, int64_t replied_at);
/* The reply has come, or the client has cancelled. `outcome` is static. */
void call_answer(struct call *call, const char *outcome);
/* It has no id, and so gets no reply. It stays in flight for a while, to be charged what it starts. */
void call_expect_no_answer(struct call *call);
/* No reply will come. */
void call_abandon(struct call *call);

/* Kills its processes, and those of shared jobs that no other candidate would keep. */
void call_kill(struct call *call);
/* Kills them at a limit, and tells the agent. `job` is NULL unless the limit is one job's own. */
void call_stop(struct call *call, const struct job *job, const struct breach *breach);
/* Kills them for another cause, and tells the agent `text`, which it takes over. Call it only once. */
void call_halt(struct call *call, char *text);
/* Tells the agent in the call's reply, or else in the session's next. Takes over `text`. */
void call_note(struct call *call, char *text);

/* Logs the calls that are over, and frees what no job needs. */
void call_collect(struct session *session);
void call_log_all(struct session *session);
void call_free_all(struct session *session);

/* For a call whose reply went without waiting for the daemon: its stop and notes go with the next result. */
void call_postpone_notes(const struct call *call);
