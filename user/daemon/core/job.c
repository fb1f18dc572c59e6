#include "daemon/core/job.h"

#include <assert.h>
#include <stdio.h>

#include "daemon/core/attribution.h"
#include "daemon/core/budget_limits.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/reaper.h"
#include "daemon/core/spawn_timing.h"
#include "daemon/core/timeouts.h"
#include "daemon/rules/attribution.h"
#include "probe/processes.h"

const char *evidence_name(enum evidence evidence)
{
    static const char *const names[] = {
        [EVIDENCE_SERVER] = "server",
        [EVIDENCE_SHARED] = "shared",
        [EVIDENCE_ALONE] = "alone",
        [EVIDENCE_MATCH] = "match",
    };

    return names[evidence];
}

static struct job *job_new(struct session *session, struct budget *budget)
{
    struct job *job = memory_new(1, sizeof(*job));

    *job = (struct job){
        .session = session, .budget = budget, .serial = budget->serial, .live = true, .pidfd = -1};
    job->fallback_limits =
        ceiling_fallback_limits(budget->job.is_server ? NULL : session_ceiling(session), NULL);
    if (session->ops->jobs_are_calls && !budget->job.is_server && !budget->job.helper)
        job->fallback_limits = session->ops->new_job_limits(session);
    TAILQ_INSERT_TAIL(&session->jobs, job, link);
    session->daemon->jobs[budget_index(session->daemon->probe, budget)] = job;
    session_touch(session);
    return job;
}

void job_confirm_enrolment(struct job *job)
{
    event_release(TAKE(job->pidfd_readable));
    closep(&job->pidfd);
    job->pidfd = -1;
}

/* The process may have died before the probe began to track it, and then no event tells of that. */
static void enrolled_process_exited(struct job *job)
{
    job_confirm_enrolment(job);
    probe_events_sweep(job->session->daemon);
}

DEFINE_CALLBACK(on_pidfd, enrolled_process_exited)

int job_enrol(struct session *session, int pidfd, struct call *call)
{
    struct probe *probe = session->daemon->probe;
    struct budget *budget = budget_new(probe, BUDGET_JOB, session->budget, &budget_no_limits);

    if (!budget) {
        close(pidfd);
        return -ENOSPC;
    }
    budget->job.session = budget_index(probe, session->budget);
    budget->job.is_server = !call;
    budget->job.seen = true;

    struct job *job = job_new(session, budget);

    job->pidfd = pidfd;
    budget->job.decided = true;
    if (call)
        job_assign(job, call, EVIDENCE_ALONE);

    int r = call && !job->call ? -ENOSPC : processes_enrol(probe, pidfd, budget);

    if (r < 0) {
        job_free(job);
        return r;
    }
    job->pidfd_readable = event_new(session->daemon->base, pidfd, EV_READ, on_pidfd, job);
    event_add(job->pidfd_readable, NULL);
    return 0;
}

int job_attach(struct session *session, int pidfd, struct job **server)
{
    struct probe *probe = session->daemon->probe;
    struct budget *budget = budget_new(probe, BUDGET_JOB, session->budget, &budget_no_limits);

    if (!budget)
        return -ENOSPC;
    budget->job.session = budget_index(probe, session->budget);
    budget->job.is_server = budget->job.preexisting = budget->job.seen = budget->job.decided = true;
    budget->job.fork_pending = true; /* so that it is not taken for idle before the walk */
    *server = job_new(session, budget);
    return processes_mark(probe, pidfd, budget);
}

bool job_is_from_helper(const struct job *job)
{
    const struct budget *origin = budget_at(job->session->daemon->probe, job->budget->job.origin);

    return origin && origin->kind == BUDGET_JOB && origin->job.session == job->budget->job.session &&
           origin->job.is_server && origin->job.helper;
}

bool job_format_id(const struct job *job, char id[static CALL_ID_SIZE])
{
    (void)snprintf(id, CALL_ID_SIZE, "%s-j%u", job->session->id, job->serial);
    return job->budget->job.preexisting && !job->budget->job.is_server;
}

static struct session *session_of(struct daemon *daemon, const struct budget *budget)
{
    struct budget *wanted = budget_at(daemon->probe, budget->job.session);
    const struct job *origin = daemon->jobs[budget->job.origin];
    struct session *session;

    if (origin && origin->session->budget == wanted)
        return origin->session;
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (session->budget == wanted)
            return session;
    }
    return wanted && wanted->kind == BUDGET_SESSION && wanted->session.fenced_as
               ? ASK(daemon, make_rule_session, daemon, wanted)
               : NULL;
}

struct job *job_get(struct daemon *daemon, uint32_t index, uint32_t serial)
{
    struct budget *budget = budget_at(daemon->probe, index);

    if (!budget || SHARED_LOAD(budget->kind) != BUDGET_JOB || budget->serial != serial)
        return NULL;
    if (daemon->jobs[index])
        return daemon->jobs[index];

    struct session *session = session_of(daemon, budget);

    if (!session)
        return NULL;
    lent_budget_end(session);
    lent_budget_date_job(session, budget);

    struct job *job = job_new(session, budget);

    job->is_external = budget->job.role != ROLE_PLAIN;
    if (job->is_external)
        TAILQ_INSERT_TAIL(&daemon->external_jobs, job, external_link);
    PUBLISH(daemon, job_found, job);
    if (budget->job.seen) {
        if (session->ops->server_preexists && budget->job.preexisting && !budget->job.is_server &&
            !budget->job.helper)
            job->fallback_limits = session->ops->preexisting_job_limits(session);
        attribution_restore(job);
        return job;
    }
    session->budget->session.jobs_seen++;
    budget->job.seen = true;
    job->is_held = session->ops->hold_job && session->ops->hold_job(job);
    if (job->is_held)
        session->held_jobs++;
    else
        attribution_at_fork(job);
    return job;
}

void job_resume(struct job *job, uint32_t epoch, struct limits limits)
{
    assert(job->is_held);
    job->is_held = false;
    job->session->held_jobs--;
    job->budget->job.epoch = epoch;
    job->fallback_limits = limits;
    attribution_at_fork(job);
}

struct job *job_sandbox_owner(const struct job *job)
{
    struct job *owner;

    if (!job->budget->job.container_budget)
        return NULL;
    TAILQ_FOREACH(owner, &job->session->daemon->external_jobs, external_link) {
        if (owner->budget->job.container_budget == job->budget->job.container_budget &&
            SHARED_LOAD(owner->budget->job.role) == ROLE_CONTAINER)
            break;
    }
    return owner;
}

struct limits job_limits(const struct job *job)
{
    struct job_facts facts = job_facts(job);

    if (job_has_own_limits(job) || !(job->call || job->candidate_count))
        return job->fallback_limits;
    return attribution_limits(&facts);
}

static void leave_call(struct job *job)
{
    if (!job->call)
        return;
    job->call->jobs--;
    job->call->live_jobs -= job->live;
    job->call = NULL;
}

static void expire(struct job *job)
{
    struct breach breach = breach_make(LIMIT_TIMEOUT, BREACH_CALL, &job->fallback_limits);

    if (!job->live || job->evidence != EVIDENCE_SERVER)
        return;
    if (limits_enforce(&job->fallback_limits, RESOURCE_TIMEOUT))
        job_stop(job, &breach);
    else
        session_report_limit(job->session, NULL, job, &breach, LIMIT_ACTION_OBSERVE);
}

DEFINE_CALLBACK(on_timeout, expire)

static void start_timeout(struct job *job)
{
    uint64_t timeout = limits_value(&job->fallback_limits, RESOURCE_TIMEOUT);

    if (!job->timeout && timeout != RESOURCE_UNLIMITED)
        job->timeout = daemon_timer(job->session->daemon, on_timeout, job);
    if (job->timeout)
        daemon_set_deadline(job->timeout, job_born_ms(job), timeout);
}

void job_assign(struct job *job, struct call *call, enum evidence evidence)
{
    struct probe *probe = job->session->daemon->probe;
    struct budget *parent = call ? call_budget(call) : job->session->budget;

    /* If the call can get no budget, the job stays under the limits that it has. */
    if (!parent)
        return;
    if (job->evidence == EVIDENCE_SHARED)
        attribution_drop_candidates(job);
    leave_call(job);
    job->call = call;
    job->evidence = evidence;
    if (call) {
        call->jobs++;
        call->live_jobs += job->live;
        call->has_run = true;
        if (!call->timed_from)
            timeouts_start(call, job_born_ms(job));
        if (!call->saved)
            (void)call_save(call);
    }

    budget_move(probe, job->budget, parent);
    if (call && !job_has_own_limits(job))
        budget_lift_limits(probe, job->budget);
    else
        budget_apply_limits(probe, job->budget, &job->fallback_limits);
    job->budget->job.evidence = evidence;
    log_debug("job %u: charged to %s (%s)", job->serial, call ? call->id : job->session->id,
              evidence_name(evidence));
    PUBLISH(job->session->daemon, job_assigned, job);
    if (!call)
        start_timeout(job);
    if (budget_ending(probe, job->budget))
        reaper_wake(job->session->daemon);
    session_touch(job->session);
}

void job_retire(struct job *job)
{
    /* A process may have started in such a job since the event. */
    if ((job->is_external || job->budget->job.part == PART_PROGRAM) && budget_running(job->budget))
        return;
    turn_retire(job);
    if (job->live)
        server_restart_at_exit(job);
    if (job->live && job->call)
        job->call->live_jobs--;
    job->live = false;
    job_confirm_enrolment(job);
    session_touch(job->session);
    if (ASK(job->session->daemon, keeps_idle_job, job))
        return;
    attribution_drop_candidates(job);
    if (!job->inner_sessions && budget_use(job->budget, METER_UNREAPED) <= 0)
        job_free(job);
}

void job_revive(struct job *job)
{
    if (!job->live && job->call)
        job->call->live_jobs++;
    job->live = true;
    if (attribution_is_orphan(job))
        job_end(job);
    session_touch(job->session);
}

void job_release_inner(struct job *job)
{
    assert(job->inner_sessions);
    job->inner_sessions--;
    /* The last process may have been one of the inner fence, whose events name another job. */
    if (!job->live || !budget_running(job->budget))
        job_retire(job);
}

void job_free(struct job *job)
{
    struct daemon *daemon = job->session->daemon;

    job_confirm_enrolment(job);
    job->session->held_jobs -= job->is_held;
    PUBLISH(daemon, job_freeing, job);
    if (job->is_external)
        TAILQ_REMOVE(&daemon->external_jobs, job, external_link);
    event_release(job->sandbox_limit_state.rearm);
    attribution_drop_candidates(job);
    leave_call(job);
    daemon->jobs[budget_index(daemon->probe, job->budget)] = NULL;
    budget_free(daemon->probe, job->budget);
    TAILQ_REMOVE(&job->session->jobs, job, link);
    event_release(job->timeout);
    event_release(job->refusal_rearm);
    exec_env_release(&job->exec_env);
    free(job->last_command);
    free(job->program_name);
    free(job);
}
