#include "daemon/containers/container.h"

#include <string.h>

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/containers/engine_client.h"
#include "daemon/containers/stop.h"
#include "daemon/core/reaper.h"
#include "daemon/report/audit_events.h"
#include "probe/container_owner.h"

#define DOCKER_SOCKET "/run/docker.sock"

enum {
    START_TIMEOUT_MS =
        10000, /* a call waits so long for what it created to start, before it counts as over */
    ANSWER_TIMEOUT_MS = 600000, /* for the engine's answer to a request */
    REMOVAL_DELAY = 2000,       /* for --rm, or a restart policy, to act */
    MONITOR_TIMEOUT_MS = 1000,
    CHECKS_PER_CONTAINER = 2, /* of older ones that rest, so that removed ones do not pile up */
};

static struct daemon *daemon_of(const struct container *container)
{
    return container->job->session->daemon;
}

static enum job_role role_of(const struct job *job)
{
    return SHARED_LOAD(job->budget->job.role);
}

static bool has_run(const struct job *job)
{
    return job->budget->peak[METER_THREADS] > 0;
}

/* An exec that never starts is kept as long as the engine keeps it. */
static bool is_on_engine(const struct container *container)
{
    return container->has_owner && !container->owner.monitored && container->state != CONTAINER_GONE;
}

/* Only an engine starts a container again without being fenced. */
static bool is_restartable(const struct container *container)
{
    return role_of(container->job) == ROLE_CONTAINER && is_on_engine(container);
}

static void wake(struct container *container)
{
    struct job *job = container->job;

    if (container->state == CONTAINER_STOPPING)
        container_engine_stop(container);
    else if (budget_running(job->budget))
        return;
    else if (job->live)
        job_retire(job);
    else if (container->state == CONTAINER_ASKED)
        container_engine_forget(container);
    else if (is_on_engine(container))
        container_engine_check(container);
}

DEFINE_CALLBACK(on_timer, wake)

struct container *container_new(struct job *job)
{
    struct container *container = memory_new(1, sizeof(*container));

    container->job = job;
    container->timer = daemon_timer(daemon_of(container), on_timer, container);
    evtimer_add(container->timer, CLOCK_DELAY(START_TIMEOUT_MS));
    TAILQ_INSERT_TAIL(&daemon_of(container)->containers, container, link);
    return container;
}

void container_free(struct container *container)
{
    if (!container)
        return;
    if (container->has_owner)
        container_owner_erase(daemon_of(container)->probe, (const struct container_id *)container->id,
                              container->owner.serial);
    TAILQ_REMOVE(&daemon_of(container)->containers, container, link);
    engine_cancel(container->request);
    event_release(container->limit_state.rearm);
    event_free(container->timer);
    free(container);
}

static void check_oldest(struct daemon *daemon)
{
    int checks = CHECKS_PER_CONTAINER;

    TAILQ_FOREACH_SAFE(container, &daemon->containers, link) {
        if (container->job->live || container->request || !is_on_engine(container))
            continue;
        container_engine_check(container);
        TAILQ_REMOVE(&daemon->containers, container, link);
        TAILQ_INSERT_TAIL(&daemon->containers, container, link);
        if (--checks == 0)
            break;
    }
}

void container_own(struct job *job, const struct container_id *id)
{
    struct container *container = job->container;

    if (!container || container->has_owner ||
        container_owner_read(daemon_of(container)->probe, id, &container->owner) < 0)
        return;
    container->has_owner = true;
    container->owner.serial = job->serial;
    memcpy(container->id, id->digits, CONTAINER_ID_LENGTH);
    /* It goes into a request line and the log. */
    if (strspn(container->id, "0123456789abcdef") != CONTAINER_ID_LENGTH) {
        container_engine_forget(container);
        return;
    }
    container->state = CONTAINER_OWNED;
    if (role_of(job) == ROLE_CONTAINER && !job->budget->job.announced) {
        job->budget->job.announced = 1;
        record_container(job, "sandbox.create", container->id, NULL);
    }
    container_limit(job);
    check_oldest(daemon_of(container));
    if (budget_ending(daemon_of(container)->probe, job->budget))
        reaper_wake(daemon_of(container));
}

void container_enter(struct job *job)
{
    struct limits limits = job_limits(job);

    job_revive(job);
    if (job->budget->job.is_server && !job->budget->job.decided) {
        job->budget->job.decided = true;
        job->fallback_limits = ceiling_fallback_limits(NULL, NULL);
        job_assign(job, NULL, EVIDENCE_SERVER);
    }
    if (!job->session->warned_of_cpus && (resources_limit(&limits.resources, RESOURCE_CPUS) ||
                                          resources_limit(&job->session->limits.resources, RESOURCE_CPUS))) {
        job->session->warned_of_cpus = true;
        connection_send_notice(job->session->connection,
                               "cpus does not reach into a container: give the engine its own --cpus");
    }
}

void container_review_start(struct job *job)
{
    struct container *container = job->container;

    /* The probe kills such a process before its exec is reported, so only its exit shows it. */
    if (job->live || !is_restartable(container) || !budget_ending(daemon_of(container)->probe, job->budget))
        return;
    job_note(job, memory_format("forkfence: killed container %.*s as it started: it was stopped earlier, and "
                                "cannot be started again in this session. Create a new one.",
                                CONTAINER_SHORT_ID, container->id));
    if (container->state == CONTAINER_STOPPED) {
        container->attempts = 0;
        container_engine_stop(container);
    }
}

bool container_rest(struct job *job)
{
    struct container *container = job->container;
    bool ending = budget_ending(daemon_of(container)->probe, job->budget);

    if (role_of(job) == ROLE_PLAIN || container->state == CONTAINER_GONE)
        return false;
    if (container->owner.monitored) {
        container_engine_log_end(container, ending || job->session->phase != SESSION_OPEN ? NULL : "exited");
        return false;
    }
    if (role_of(job) == ROLE_EXEC && has_run(job))
        return false;
    if (container->state != CONTAINER_STOPPING)
        evtimer_add(container->timer,
                    CLOCK_DELAY(container->state == CONTAINER_ASKED ? ANSWER_TIMEOUT_MS : REMOVAL_DELAY));
    if (ending && container->state == CONTAINER_OWNED && is_restartable(container))
        container_engine_stop(container);
    return true;
}

/* A Podman that leaves in good order while its container runs on had detached it. */
void container_note_exit(struct daemon *daemon, const struct probe_event *event)
{
    struct container *container;

    TAILQ_FOREACH(container, &daemon->containers, link) {
        if (container->owner.launcher != event->pid)
            continue;
        container->owner.launcher = 0;
        if (event->pid && !event->status && container->job->session->phase == SESSION_OPEN)
            container->job->budget->job.attached = false;
    }
}

void container_sweep(struct daemon *daemon)
{
    struct container_id id;
    struct container_owner owner;

    for (bool first = true; container_owner_next(daemon->probe, &id, first); first = false) {
        struct job *job = container_owner_read(daemon->probe, &id, &owner) == 0
                              ? job_get(daemon, owner.job, owner.serial)
                              : NULL;

        if (job && budget_running(job->budget) && job->container)
            container_enter(job);
        if (job)
            container_own(job, &id);
    }
}

void container_limit(struct job *job)
{
    struct budget *sandbox = budget_at(job->session->daemon->probe, job->budget->job.sandbox);
    struct limits limits = job_limits(job);
    struct budget_limits converted = limits_for_probe(&limits);

    /* Each exec has its own call's. */
    converted.max[LIMIT_CPU_TIME] = BUDGET_UNLIMITED;
    if (sandbox && role_of(job) == ROLE_CONTAINER)
        budget_set_limits(sandbox, &converted);
}

struct container *container_around(const struct job *job)
{
    struct container *container;

    if (!job->budget->job.sandbox)
        return NULL;
    TAILQ_FOREACH(container, &job->session->daemon->containers, link) {
        if (container->job->budget->job.sandbox == job->budget->job.sandbox &&
            role_of(container->job) == ROLE_CONTAINER)
            break;
    }
    return container;
}

void container_stop_ending(struct daemon *daemon)
{
    TAILQ_FOREACH_SAFE(container, &daemon->containers, link) {
        struct job *job = container->job;

        if (!budget_ending(daemon->probe, job->budget))
            continue;
        if (container->state == CONTAINER_OWNED && is_restartable(container))
            container_engine_stop(container);
        /* It never started, so no event will say that it is over. */
        if (job->live && !has_run(job) && !container->owner.monitored)
            job_retire(job);
    }
}

bool container_awaits_monitor(struct daemon *daemon, const struct process *process)
{
    const struct job *job = process->monitor && !process->surplus ? daemon->jobs[process->job] : NULL;
    struct container *container = job ? job->container : NULL;

    if (container && !container->monitor_deadline)
        container->monitor_deadline = clock_monotonic() + MONITOR_TIMEOUT_MS;
    return container && clock_monotonic() < container->monitor_deadline;
}

bool container_is_spared(const struct job *job)
{
    struct limits limits = job->call || job->candidate_count ? job_limits(job) : job->session->limits;

    return role_of(job) == ROLE_CONTAINER && !job->budget->job.attached && !limits.kills_containers;
}

bool container_must_stop(const struct job *job)
{
    return job->container && is_restartable(job->container) && job->container->state != CONTAINER_STOPPED;
}

void container_warn_if_blind(struct session *session)
{
    const struct probe *probe = session->daemon->probe;

    if (probe && !probe->mechanism->can_refuse && access(DOCKER_SOCKET, F_OK) == 0)
        connection_send_notice(session->connection,
                               "this kernel refuses BPF trampolines, so no limit follows a call into Docker");
}
