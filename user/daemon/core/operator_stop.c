#include "daemon/core/operator_stop.h"

#include "base/text.h"
#include "daemon/core/job.h"

static void stop_call(struct call *call, const char *what)
{
    if (!call->facts.stopped)
        call_halt(call,
                  memory_format("forkfence: stopped %s: an operator stopped %s. Ask before you try again.",
                                call->facts.tool, what));
}

/* Neither `on_session_end: keep` nor --observe spares anything from an operator. */
static void keep_nothing(struct limits *limits)
{
    resources_set(&limits->resources, RESOURCE_ON_SESSION_END, ACTION_KILL);
    limits->observed &= ~(1U << RESOURCE_ON_SESSION_END);
}

static void stop_session(struct session *session)
{
    struct job *job;

    session->stopped_by_operator = true;
    keep_nothing(&session->limits);
    resources_set(&session->wanted, RESOURCE_ON_SESSION_END, ACTION_KILL);
    SESSION_FOREACH_CALL(call, session)
        keep_nothing(&call->facts.limits);
    TAILQ_FOREACH_SAFE(call, &session->in_flight, link)
        stop_call(call, "the session");
    TAILQ_FOREACH(job, &session->jobs, link) {
        keep_nothing(&job->fallback_limits);
        if (job->live && session->phase == SESSION_CLOSED)
            job_end(job);
    }
    session_fail(session, "an operator stopped the session");
}

static struct call *find_live_call(const struct session *session, const char *id)
{
    SESSION_FOREACH_CALL(call, session) {
        if (call_is_live(call) && text_equal(call->id, id))
            return call;
    }
    return NULL;
}

static bool is_container_named(const struct job *job, const char *id)
{
    return job->external_id && strlen(id) >= CONTAINER_SHORT_ID && text_starts_with(job->external_id, id);
}

static struct job *find_live_job(const struct session *session, const char *id, bool of_container)
{
    char own_id[CALL_ID_SIZE];
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && (of_container ? is_container_named(job, id)
                                       : job_format_id(job, own_id) && text_equal(own_id, id)))
            break;
    }
    return job;
}

bool operator_stop(struct session *session, const char *id, bool of_container, uid_t operator_uid)
{
    lent_budget_end(session);

    struct call *call = find_live_call(session, id);
    struct job *job = find_live_job(session, id, of_container);

    if (!call && !job && !text_equal(session->id, id))
        return false;
    if (!job)
        session_announce_start(session);
    PUBLISH(session->daemon, operator_killed, session, call, job, operator_uid);
    if (job && job->external_id)
        job_note(job,
                 memory_format("forkfence: an operator stopped container %.*s. Ask before you start another.",
                               CONTAINER_SHORT_ID, job->external_id));
    if (job)
        job_end(job);
    else if (call)
        stop_call(call, "this call");
    else
        stop_session(session);
    return true;
}
