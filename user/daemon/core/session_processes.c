/* Putting a process into a session, perhaps inside another one, and letting processes go again. session.h
 * declares these functions. */
#include <errno.h>
#include <string.h>

#include "daemon/core/budget_limits.h"
#include "daemon/core/job.h"
#include "probe/processes.h"

enum {
    LEVELS_ABOVE_FENCES = 2, /* the budgets of the host and of a user */
    LEVELS_PER_FENCE = 3,    /* the budgets of a session, a call and a job */
};

/* If the enrolled process is in a job already, the whole session goes under that job. */
static int nest(struct session *session, struct job *outer, struct error *error)
{
    int depth = LEVELS_ABOVE_FENCES + LEVELS_PER_FENCE;

    for (const struct job *job = outer; job; job = job->session->outer)
        depth += LEVELS_PER_FENCE;
    if (depth > BUDGET_MAX_DEPTH)
        return error_set(error, -ELOOP, "fences nest at most three deep");
    session->outer = outer;
    outer->inner_sessions++;
    budget_move(session->daemon->probe, session->budget, outer->budget);
    return 0;
}

/* The job under which the session goes if its process is in `present`, or NULL. */
static struct job *find_outer(const struct session *session, struct job *present)
{
    if (!present || present->session->only_watches)
        return NULL;
    /* Such a session only keeps a user's processes under the user's budget, where this one is already. */
    if (present->session->fenced_as == FENCED_AS_USER && present->session->user == session->user)
        return present->session->outer;
    return present;
}

static int fence(struct session *session, int *pidfd, struct call *call, struct error *error)
{
    struct daemon *daemon = session->daemon;
    struct budget *budget = NULL;
    int r = processes_job_of(daemon->probe, *pidfd, &budget);
    struct job *present =
        budget ? job_get(daemon, budget_index(daemon->probe, budget), budget->serial) : NULL;

    /* The gate is repeating a request that an earlier daemon carried out. */
    if (present && present->session == session)
        return 0;
    if (r == 0 && ((budget && !present) || !TAILQ_EMPTY(&session->jobs) || session->outer))
        r = -EEXIST;

    struct job *outer = find_outer(session, present);

    if (r == 0 && outer && nest(session, outer, error) < 0)
        return -ELOOP;
    if (r == 0) {
        session_suit_server(session, *pidfd);
        r = job_enrol(session, TAKE_FD(*pidfd), call);
    }
    return r < 0 ? error_set(error, r, "cannot fence the new process: %s", strerror(-r)) : 0;
}

int session_enrol(struct session *session, int pidfd, struct call *call, struct error *error)
{
    CLEANUP(closep) int owned = pidfd;

    return session->budget ? fence(session, &owned, call, error) : 0;
}

void session_move_inner_out(const struct session *session)
{
    struct probe *probe = session->daemon->probe;
    struct session *inner;

    TAILQ_FOREACH(inner, &session->daemon->sessions, link) {
        if (!inner->outer || inner->outer->session != session)
            continue;
        budget_move(probe, inner->budget, user_budget(inner->user));
        TAKE(inner->outer)->inner_sessions--;
    }
}

void session_lift_limits(struct session *session)
{
    struct probe *probe = session->daemon->probe;
    struct job *job;

    session->budget->session.job_limits = budget_no_limits;
    budget_disk(probe, session->budget)->job_max = 0;
    SHARED_STORE(session->budget->session.new_job_target,
                 word_make(session->epoch, budget_index(probe, session->budget)));
    budget_lift_limits(probe, session->budget);
    budget_lift_limits(probe, session->pool);
    TAILQ_FOREACH(job, &session->jobs, link) {
        budget_lift_limits(probe, job->budget);
        if (job->call)
            budget_lift_limits(probe, job->call->budget);
    }
    session_move_inner_out(session);
}

void session_clear_running(struct session *session)
{
    struct job *job;

    session_move_inner_out(session);
    TAILQ_FOREACH(job, &session->jobs, link) {
        budget_clear_running(session->daemon->probe, job->budget);
        SHARED_STORE(job->budget->job.fork_pending, false);
    }
}
