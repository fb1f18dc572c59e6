/* A job: a process that the server starts, with all its descendants. */
#pragma once

#include "daemon/core/call.h"
#include "daemon/rules/env_match.h"

enum evidence {
    EVIDENCE_SERVER,
    EVIDENCE_SHARED,
    EVIDENCE_ALONE,
    EVIDENCE_MATCH,
};

struct job {
    struct session *session;
    TAILQ_ENTRY(job) link;
    struct budget *budget;
    uint32_t serial;
    bool live;
    bool is_held;          /* see hold_job in session_ops.h */
    size_t inner_sessions; /* fences inside it, whose budgets hang from this one */
    void *subscriber_data[MAX_SUBSCRIBERS];

    /* An external job begins with no process: something outside the fence starts them for it. It may share a
     * sandbox budget with other such jobs, of which one owns that budget. */
    bool is_external;
    TAILQ_ENTRY(job) external_link;
    const char *external_id; /* its name outside forkfence, lent by a subscriber; or NULL */
    struct shared_limit_state sandbox_limit_state;

    enum evidence evidence;
    struct call *call;        /* NULL for `server` and `shared` */
    struct call **candidates; /* in flight at its fork; dropped once that no longer matters */
    size_t candidate_count;
    struct job_turn turn; /* a `turn` job is a shared one in all but what is reported */
    struct exec_env exec_env;
    struct limits fallback_limits; /* its limits as the server's */
    struct event *timeout;         /* of those limits */

    bool stopped;             /* the agent has been told */
    uint32_t reported;        /* bits of budget.hit */
    uint64_t refusals_logged; /* this and the next: see refusal.c */
    struct event *refusal_rearm;
    bool may_be_server; /* it took up the server's stdout after a part of the server had exited */
    char *last_command;

    /* An enrolled process, until the probe has shown that it has it. */
    int pidfd;
    struct event *pidfd_readable;
};

const char *evidence_name(enum evidence evidence);

/* What the log and listings say of it. */
static inline const char *job_reported_evidence(const struct job *job)
{
    if (job->budget->job.preexisting && !job->budget->job.is_server && !job->budget->job.helper)
        return "preexisting";
    return job->turn.call ? "turn" : evidence_name(job->evidence);
}

static inline const char *job_reported_call(const struct job *job)
{
    const struct call *call = job->call ?: job->turn.call;

    return call ? call->id : NULL;
}

/* The budget that holds its own limits, and whose peak is logged: its call's, if it has one. */
static inline struct budget *job_own_budget(const struct job *job)
{
    return job->call ? job->call->budget : job->budget;
}

/* A server that ran before its session did. */
static inline bool job_is_immune(const struct job *job)
{
    return job->budget->job.is_server && job->budget->job.preexisting;
}

/* What `kill` knows a preexisting job by. False, for any other job. */
bool job_format_id(const struct job *job, char id[static CALL_ID_SIZE]);

/* The job of a server that is already running, which a walk then fills. */
int job_attach(struct session *session, int pidfd, struct job **server);
/* Takes over `pidfd`. `call` is NULL for the server. */
int job_enrol(struct session *session, int pidfd, struct call *call);
void job_confirm_enrolment(struct job *job);
/* The job with this budget, which becomes known here if the probe began it. NULL if it is gone. */
struct job *job_get(struct daemon *daemon, uint32_t index, uint32_t serial);

/* Attributes a job that was held, as if it had been forked in `epoch`. It gets `limits` if no call owns it.
 */
void job_resume(struct job *job, uint32_t epoch, struct limits limits);
/* The job that owns the sandbox budget which `job` is charged to, or NULL. It may be `job` itself. */
struct job *job_sandbox_owner(const struct job *job);

/* Charges it to `call`, or with NULL to the session alone, and moves what it uses. */
void job_assign(struct job *job, struct call *call, enum evidence evidence);
/* The limits of its call, of its loosest candidate, or of a job that has neither. */
struct limits job_limits(const struct job *job);
void job_drop_candidates(struct job *job);

void job_end(struct job *job);
/* Ends it at a limit, with its call if it has one, and tells the agent. */
void job_stop(struct job *job, const struct breach *breach);
/* Marks `call` as ended, and ends the shared jobs whose every candidate now is. `breach` may be NULL. */
void job_stop_orphans(struct call *call, const struct breach *breach);
/* Tells whoever may own it. Takes over `text`. */
void job_note(struct job *job, char *text);
/* What the agent knows it as. */
const char *job_title(const struct job *job);

/* Nothing of it runs, and every event of its processes has been read. May free it. */
void job_retire(struct job *job);
/* An engine has started a process in a job that had none. */
void job_revive(struct job *job);
void job_release_inner(struct job *job);
void job_free(struct job *job);
