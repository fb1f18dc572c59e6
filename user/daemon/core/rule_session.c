#include "daemon/core/rule_session.h"

#include "base/text.h"
#include "daemon/core/job.h"
#include "probe/pod_rules.h"

void rule_session_set_names(struct session *session, const char *program)
{
    CLEANUP(buffer_release) struct buffer name = {0};

    if (session->pod && *session->pod->container)
        buffer_add_text(&name, session->pod->container);
    else
        text_add_valid(&name, basename(program), strlen(basename(program)));
    session_set_names(session, name.length ? name.data : "unknown", "default",
                      (const char *[]){program, NULL});
}

/* Sets the session's pod, and returns the pid of its container's entry point. Returns 1, whose limits are the
 * host's, if the session is no pod's or that process is gone. */
static pid_t find_pod(struct session *session, const struct rule_session *origin)
{
    struct pod_name pod;

    if (!rule_session_is_of_pod(session) || !pod_rules_find(session->daemon->probe, &origin->pod.uid, &pod))
        return 1;
    session_set_pod(session, &pod);
    return pod_has_process(&pod, (pid_t)origin->pod.pid) ? (pid_t)origin->pod.pid : 1;
}

struct session *rule_session_begin(struct daemon *daemon, struct budget *budget,
                                   const struct rule_session *origin)
{
    struct probe *probe = daemon->probe;
    /* Not from the user's share: if that is full, only the daemon's knowing of its sessions can free it. */
    struct budget *pool = budget_new(probe, BUDGET_SHARED, NULL, &budget_no_limits);

    if (!pool)
        return NULL;
    budget_move(probe, pool, budget);

    struct session *session = session_new(daemon, NULL, budget_at(probe, budget->session.user)->user.uid);

    session->budget = budget;
    session->pool = pool;
    session->fenced_as = budget->session.fenced_as;
    session_join_user(session);
    session_take_defaults_of(session, find_pod(session, origin));
    rule_session_set_names(session, origin->text);
    if (session->fenced_as == FENCED_AS_USER) {
        for (int limit = 0; limit < LIMIT_SETTABLE; limit++)
            resources_set(&session->wanted, limit_resource(limit), RESOURCE_UNLIMITED);
        resources_set(&session->wanted, RESOURCE_ON_SESSION_END, ACTION_KEEP);
    }
    session_apply_limits(session);
    PUBLISH(daemon, session_made_by_rule, session);
    session_announce_start(session);
    (void)session_save(session);
    return session;
}

void rule_session_end_if_over(struct session *session)
{
    const struct job *job;

    if (session->phase != SESSION_OPEN || session->budget->session.is_lifted ||
        !session_knows_all_jobs(session))
        return;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && (job_is_server(job) || session->fenced_as == FENCED_AS_USER))
            return;
    }
    if (!session->ops->delays_end || !session->ops->delays_end(session))
        session_terminate(session);
}

void rule_session_end_lifted(struct session *session)
{
    session_lift_limits(session);
    session_clear_running(session);
    session->is_released = true;
    session->end_reason = "lifted";
    session_terminate(session);
}
