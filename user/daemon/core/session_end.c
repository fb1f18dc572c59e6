#include "daemon/core/session_end.h"

#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "daemon/core/attribution.h"
#include "daemon/core/client.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/reaper.h"
#include "probe/processes.h"

enum {
    TERM_TIMEOUT_MS = 2000,
    KILL_TIMEOUT_MS = 5000, /* a process in uninterruptible sleep outlasts SIGKILL */
    MAX_STOP_WAITS = 12,    /* how many more times that long a container engine gets to confirm its stops */
};

bool session_end_spares_preexisting(const struct session *session, bool is_server, bool of_call)
{
    return session->ops->server_preexists &&
           (is_server || (!session->stopped_by_operator && !(of_call && session->ops->kills_calls(session))));
}

static bool is_kept(const struct job *job)
{
    const struct session *session = job->session;

    /* Nobody chose to run these under the daemon, so they outlast their rule and a daemon that pins nothing.
     */
    if (session->is_released || (session->fenced_as && session->daemon->leaving))
        return true;
    if (job->budget->job.is_server)
        return session_end_spares_preexisting(session, true, false);
    if (budget_ending(session->daemon->probe, job->budget))
        return false;
    if (session_end_spares_preexisting(session, false, job->evidence != EVIDENCE_SERVER) ||
        ASK(session->daemon, spares_job, job))
        return true;
    if (job->call)
        return !limits_kill(job_has_own_limits(job) ? &job->fallback_limits : &job->call->facts.limits,
                            RESOURCE_ON_SESSION_END);
    for (size_t i = 0; job->evidence == EVIDENCE_SHARED && i < job->candidate_count; i++) {
        if (!limits_kill(&job->candidates[i]->limits, RESOURCE_ON_SESSION_END))
            return true;
    }
    return job->evidence == EVIDENCE_SERVER && !limits_kill(&job->session->limits, RESOURCE_ON_SESSION_END);
}

bool session_end_leaves(const struct job *job)
{
    if (budget_ending(job->session->daemon->probe, job->budget))
        return false;
    while (job && (job->session->phase == SESSION_OPEN || is_kept(job)))
        job = job->session->outer;
    return !job;
}

/* The job of this session that a process runs in, perhaps by way of a fence inside it. */
static struct job *job_within(const struct session *session, const struct process *process)
{
    struct job *job =
        process->job < session->daemon->probe->slots ? session->daemon->jobs[process->job] : NULL;

    while (job && job->session != session)
        job = job->session->outer;
    return job;
}

static bool is_enrolled_server(const struct job *job)
{
    return job->budget->job.is_server && job->budget->job.origin == BUDGET_NONE;
}

bool session_end_server_runs(const struct session *session)
{
    const struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && is_enrolled_server(job))
            return true;
    }
    return session_unseen_processes(session).server_runs;
}

/* Behind a launcher, the server is a process that has the launcher's stdout and has not called setsid(). */
static bool is_behind_launcher(const struct session *session, pid_t pid, pid_t launcher)
{
    return launcher && getsid(pid) == getsid(launcher) &&
           (uint32_t)procfs_fd_inode(pid, STDOUT_FILENO) == session->output;
}

/* All that starts before the server is up counts as part of it. What is neither the server nor one of its
 * launchers becomes a helper here, which is_kept() then spares. */
static void release_daemons(struct session *session, const struct process_list *list)
{
    pid_t launcher = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct job *job = job_within(session, &list->processes[i]);

        if (job && is_enrolled_server(job))
            launcher = (pid_t)list->processes[i].pid;
    }
    for (size_t i = 0; i < list->count; i++) {
        const struct process *process = &list->processes[i];
        struct job *job = job_within(session, process);

        if (job && job->budget->job.is_server && !is_enrolled_server(job) &&
            !is_behind_launcher(session, (pid_t)process->pid, launcher))
            attribution_make_helper(job, job->fallback_limits);
    }
}

void session_end_count_terminated(struct session *session)
{
    session->reaped++;
}

static void terminate(struct session *session)
{
    CLEANUP(processes_release) struct process_list list = {0};
    const struct probe *probe = session->daemon->probe;

    /* A process that this list misses gets no SIGTERM, but gets SIGKILL later. */
    (void)processes_read(probe, &list);
    if (!session->ops->server_preexists && !limits_kill(&session->limits, RESOURCE_ON_SESSION_END))
        release_daemons(session, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct job *job = job_within(session, &list.processes[i]);

        if (!job || is_kept(job) ||
            ASK(session->daemon, releases_process, session->daemon, &list.processes[i]))
            continue;

        CLEANUP(closep) int pidfd = processes_open(probe, &list.processes[i]);

        if (pidfd < 0 || pidfd_signal(pidfd, SIGTERM) < 0)
            continue;
        (void)pidfd_signal(pidfd, SIGCONT); /* a stopped process cannot clean up */
        session_end_count_terminated(session);
    }
}

/* The session's own timeout holds during the grace too. */
static void begin_grace(struct session *session)
{
    uint64_t timeout = limits_enforced_value(&session->limits, RESOURCE_TIMEOUT);
    uint64_t grace = MIN(limits_value(&session->limits, RESOURCE_SHUTDOWN_GRACE),
                         session->stated.value[RESOURCE_SHUTDOWN_GRACE]);
    uint64_t end =
        grace == RESOURCE_UNLIMITED ? grace : (uint64_t)(clock_monotonic() - session->began) + grace;
    enum resource first = timeout < end ? RESOURCE_TIMEOUT : RESOURCE_SHUTDOWN_GRACE;

    session->in_grace = true;
    session->grace_limit = (struct breach){.limit = LIMIT_TIMEOUT,
                                           .level = BREACH_SESSION,
                                           .resource = first,
                                           .max = timeout < end ? timeout : grace};
    daemon_set_deadline(session->timer, session->began, MIN(timeout, end));
}

void session_end_end_grace(struct session *session)
{
    if (session->in_grace)
        evtimer_add(session->timer, CLOCK_DELAY(0));
    session->in_grace = false;
}

void session_end_begin(struct session *session)
{
    lent_budget_end(session);
    session->phase = SESSION_ENDING;
    log_debug("session %s: ending", session->id);
    clients_end(session);
    (void)session_save(session);
    TAILQ_FOREACH_SAFE(call, &session->in_flight, link)
        call_abandon(call);
    /* Catching up on events frees jobs, and the caller may be holding one. */
    evtimer_add(session->timer, CLOCK_DELAY(0));
}

bool session_end_close(struct session *session, const char *reason)
{
    session->end_reason = reason;
    /* Only while the session is open is a stop of its server reported, or an agent's command made a call. */
    if (session->budget)
        probe_events_catch_up(session->daemon);
    if (session->phase == SESSION_CLOSED)
        return false;
    session_terminate(session);
    return true;
}

void session_end_lose_gate(struct session *session)
{
    if (session->phase != SESSION_OPEN || session->fenced_as)
        return;
    session_end_begin(session);
    if (resources_has(&session->stated, RESOURCE_SHUTDOWN_GRACE) && session_end_server_runs(session))
        begin_grace(session);
}

/* Tells of the processes that have outlasted SIGTERM. The next session_end_settle() kills them. */
static void report_survivors(struct session *session)
{
    const struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && !is_kept(job))
            session->killed += MAX(budget_use(job->budget, METER_PROCESSES), 0);
    }
    if (session->killed)
        session_notice(session, "killed %lld process%s that still ran %d s after SIGTERM",
                       (long long)session->killed, session->killed == 1 ? "" : "es", TERM_TIMEOUT_MS / 1000);
}

static void finish(struct session *session)
{
    int64_t kept = session->budget ? budget_use(session->budget, METER_PROCESSES) : 0;

    kept += (int64_t)session_unseen_processes(session).count;
    session->phase = SESSION_CLOSED;
    evtimer_del(session->timer);
    call_log_all(session);
    PUBLISH(session->daemon, session_ended, session, kept);
    (void)session_save(session);
    if (kept > 0 && session->daemon->leaving && !session->ops->server_preexists)
        session_notice(session, "%lld %s running, and no limit applies to %s from now on", (long long)kept,
                       kept == 1 ? "process stays" : "processes stay", kept == 1 ? "it" : "them");
    PUBLISH(session->daemon, session_closed, session);
}

static bool awaits_stop(const struct session *session)
{
    const struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (ASK(session->daemon, job_needs_stop, job) && !is_kept(job))
            return true;
    }
    return false;
}

void session_end_escalate(struct session *session)
{
    if (session->budget)
        probe_events_catch_up(session->daemon);
    if (session->ops->resume_jobs)
        session->ops->resume_jobs(session);
    if (session->phase == SESSION_ENDING) {
        if (session->in_grace && session_end_server_runs(session))
            session_report_limit(session, NULL, NULL, &session->grace_limit, LIMIT_ACTION_KILL);
        session->in_grace = false;
        session->phase = SESSION_TERMINATING;
        if (session->budget && budget_running(session->budget))
            terminate(session);
        evtimer_add(session->timer, CLOCK_DELAY(TERM_TIMEOUT_MS));
    } else if (session->phase == SESSION_TERMINATING) {
        session->phase = SESSION_KILLING;
        report_survivors(session);
        evtimer_add(session->timer, CLOCK_DELAY(KILL_TIMEOUT_MS));
    } else if ((session->ops->server_preexists && session->ops->release_state(session) == RELEASE_BUSY) ||
               (awaits_stop(session) && session->stop_waits++ < MAX_STOP_WAITS)) {
        evtimer_add(session->timer, CLOCK_DELAY(KILL_TIMEOUT_MS));
    } else {
        session_notice(session, "some processes of the session have outlasted SIGKILL");
        finish(session);
    }
    session_touch(session);
}

bool session_end_settle(struct session *session)
{
    struct unseen_processes unseen = session_unseen_processes(session);
    bool waiting = !session_knows_all_jobs(session) || unseen.must_wait;
    bool occupied = waiting || unseen.present;
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        bool needs_stop = ASK(session->daemon, job_needs_stop, job);

        /* A kept container that has exited may be about to start again, or its stop may be under way. */
        occupied |= job->live || job->inner_sessions || (needs_stop && job->budget->peak[METER_THREADS] > 0);
        if ((!job->live && !needs_stop) || is_kept(job))
            continue;
        waiting = true;
        if (session->phase >= SESSION_KILLING || (job->is_external && !budget_running(job->budget)))
            job_end(job);
    }
    if (session->ops->server_preexists) {
        enum release_state state = session->ops->release_state(session);

        if (state == RELEASE_NOT_BEGUN && (!waiting || session->phase == SESSION_CLOSED))
            session->ops->release(session);
        if (state < RELEASE_DONE)
            return false;
        waiting = false;
        occupied &= state == RELEASE_FAILED;
    }
    if (!waiting && session->phase != SESSION_CLOSED)
        finish(session);
    return session->phase == SESSION_CLOSED && (!occupied || session->daemon->leaving);
}
