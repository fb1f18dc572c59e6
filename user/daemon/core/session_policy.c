/* Changing the limits and helpers of a live session. */
#include "daemon/core/job.h"
#include "daemon/core/new_job_target.h"
#include "probe/processes.h"

/* The defaults depend on the server's cgroup, which is not the gate's when that is a sidecar. */
static pid_t find_server(const struct session *session)
{
    CLEANUP(processes_release) struct process_list fenced = {0};
    const struct daemon *daemon = session->daemon;

    if (session->budget)
        (void)processes_read(daemon->probe, &fenced);
    for (size_t i = 0; i < fenced.count; i++) {
        const struct process *process = &fenced.processes[i];
        const struct job *job = process->job < daemon->probe->slots ? daemon->jobs[process->job] : NULL;

        if (job && job->session == session && job->budget->job.is_server && !process->gone)
            return (pid_t)process->pid;
    }
    return session->gate.pid;
}

static void restore_defaults(struct session *session, uint32_t set)
{
    struct host_capacity capacity = host_capacity_read(find_server(session));
    struct resources defaults = resources_default_session(&capacity);

    defaults.given &= set;
    resources_overlay(&session->wanted, &defaults);
}

static void restate_limits(struct session *session, const struct resources *stated)
{
    uint32_t dropped = session->stated.given & ~stated->given;

    if (dropped)
        restore_defaults(session, dropped);
    session->stated = *stated;
    resources_overlay(&session->wanted, stated);
    session_apply_limits(session);
}

int session_set_policy(struct session *session, const struct resources *stated, const char *const *helpers,
                       struct error *error)
{
    int r = helper_patterns_set(&session->helpers, helpers, error);

    /* A session that is ending keeps its limits, or a reload could undo an operator's `kill`. */
    if (session->phase == SESSION_OPEN && !resources_equal(&session->stated, stated))
        restate_limits(session, stated);
    new_job_target_publish(session);
    (void)session_save(session);
    return r;
}
