#include "daemon/restart/drain.h"

#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/session_end.h"
#include "daemon/restart/drain_report.h"
#include "daemon/restart/records.h"
#include "probe/pin.h"
#include "probe/restart_record.h"
#include "protocol/fields.h"

enum {
    ROUND_INTERVAL_MS = 100,
};

static bool keeps(const struct limits *limits, const struct budget *job)
{
    return !limits_kill(limits, RESOURCE_ON_SESSION_END) ||
           (job->job.role == ROLE_CONTAINER && !limits->kills_containers);
}

static bool is_enrolled_server(const struct budget *job)
{
    return job->job.is_server && job->job.origin == BUDGET_NONE;
}

/* Whether the end of its session spares a job. */
static bool is_kept(const struct drain_place *place, const struct budget *job)
{
    const struct drained *drained = place->session;

    if (session_end_spares_preexisting(drained->session, job->job.is_server, place->call || place->shared))
        return true;
    if (is_enrolled_server(job))
        return false;
    if (place->call)
        return keeps(&place->call->call->facts.limits, job);
    for (size_t i = 0; place->shared && i < drained->call_count; i++) {
        if (keeps(&drained->calls[i].call->facts.limits, job))
            return true;
    }
    return !place->shared && keeps(&drained->session->limits, job);
}

/* Whether its call has been ended. Any call of the session may own a shared job, so all must have been. */
static bool is_ended(const struct drain_place *place)
{
    if (!place->session || !place->shared)
        return place->call && place->call->call->facts.ended;
    for (size_t i = 0; i < place->session->call_count; i++) {
        if (!place->session->calls[i].call->facts.ended)
            return false;
    }
    return place->session->call_count > 0;
}

/* Counts a process for its call and session, and signals it if either is over. */
static void review_process(struct drain *drain, const struct old_process *process)
{
    struct drain_place place = drain_locate(drain, process->process.job);
    struct drained *drained = place.session;
    enum session_phase phase = drained ? drained->session->phase : SESSION_OPEN;
    struct budget job = {0};

    (void)old_probe_budget(drain->probe, process->process.job, &job);

    bool doomed = phase >= SESSION_TERMINATING && !is_kept(&place, &job);
    int r = 0;

    if (place.ending || process->process.surplus || is_ended(&place) ||
        (doomed && phase >= SESSION_KILLING)) {
        if (!process->process.surplus)
            old_probe_end(drain->probe, process->process.job);
        r = old_probe_signal(drain->probe, process, SIGKILL);
        doomed = true;
    } else if (doomed && !drained->terminated) {
        r = old_probe_signal(drain->probe, process, SIGTERM);
        (void)old_probe_signal(drain->probe, process, SIGCONT);
        if (r == 0)
            session_end_count_terminated(drained->session);
    } else if (place.is_by_rule ||
               (!doomed && phase >= SESSION_TERMINATING && drained->session->ops->server_preexists)) {
        old_probe_release(drain->probe, process);
    }
    if (r == -ESRCH || !drained)
        return;
    drained->processes++;
    drained->doomed += doomed;
    drained->server_runs |= is_enrolled_server(&job);
    for (size_t i = 0; place.shared && i < drained->call_count; i++)
        drained->calls[i].processes++;
    if (place.call)
        place.call->processes++;
}

/* Counts the call's processes under the old probe as one job. That keeps the call listed and timed, and
 * delays its `call.end` until they are gone. */
static void hold_call(struct call *call, int change)
{
    call->live_jobs += change;
    call->candidacies += change;
}

static void release_call(struct drained *drained, struct drained_call *held)
{
    struct budget budget;

    if (old_probe_budget(drained->drain->probe, held->index, &budget)) {
        for (int meter = 0; meter < METER_CPU; meter++)
            held->call->facts.turn.peak[meter] = budget.peak[meter];
        held->call->facts.turn.cpu_used = budget_use(&budget, METER_CPU);
    }
    hold_call(held->call, -1);
    *held = drained->calls[--drained->call_count];
    session_touch(drained->session);
}

void drain_forget(struct session *session)
{
    struct drained *drained = TAKE(FEATURE_DATA(session, restart_feature));

    if (!drained)
        return;
    while (drained->call_count)
        release_call(drained, drained->calls);
    drained->drain->sessions[drained->index] = NULL;
    free(drained->calls);
    free(drained);
}

static void review_session(struct drained *drained)
{
    struct session *session = drained->session;

    drained->terminated = session->phase >= SESSION_TERMINATING;
    for (size_t i = drained->call_count; i-- > 0;) {
        struct drained_call *held = &drained->calls[i];

        /* No reply ends the command of an agent. */
        if (!held->processes && !held->call->facts.outcome && session->ops->jobs_are_calls)
            call_abandon(held->call);
        if (!held->processes && held->call->facts.outcome)
            release_call(drained, held);
    }
    if (session->phase != SESSION_OPEN)
        session_touch(session);
    /* With no process, as for a server that runs elsewhere, it is a session like any other. */
    if (!drained->processes)
        drain_forget(session);
}

static struct drain *first_drain(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, restart_feature);
}

static void unlink_drain(struct drain *drain)
{
    struct drain *before = first_drain(drain->daemon);

    while (before != drain && before->next != drain)
        before = before->next;
    if (before == drain)
        FEATURE_DATA(drain->daemon, restart_feature) = drain->next;
    else
        before->next = drain->next;
    event_free(drain->timer);
    free(drain->sessions);
    free(drain->reported);
    free(drain);
}

static void run_round(struct drain *drain)
{
    CLEANUP(freep) struct old_process *processes = NULL;
    ssize_t count = old_probe_processes(drain->probe, &processes);
    struct session *session;

    evtimer_add(drain->timer, CLOCK_DELAY(ROUND_INTERVAL_MS));
    if (count < 0)
        return;
    drain_report(drain);
    TAILQ_FOREACH(session, &drain->daemon->sessions, link) {
        struct drained *drained = drained_of(session);

        if (!drained || drained->drain != drain)
            continue;
        drained->processes = drained->doomed = 0;
        drained->server_runs = false;
        for (size_t i = 0; i < drained->call_count; i++)
            drained->calls[i].processes = 0;
    }
    for (ssize_t i = 0; i < count; i++)
        review_process(drain, &processes[i]);
    TAILQ_FOREACH(session, &drain->daemon->sessions, link) {
        if (drained_of(session) && drained_of(session)->drain == drain)
            review_session(drained_of(session));
    }
    if (count > 0)
        return;
    old_probe_unload(drain->probe);
    unlink_drain(drain);
    log_notice("the old probe has no process left, and is unloaded");
}

DEFINE_CALLBACK(on_round, run_round)

/* The old restart records stay, since only they name the old budgets. An added record with no session marks
 * them as copied, so that the next daemon does not copy them again. */
static void copy_records(struct drain *drain)
{
    int fd = old_probe_restart_records(drain->probe);
    CLEANUP(cJSON_Deletep) cJSON *records = restart_record_read_all(fd);
    const cJSON *record;

    cJSON_ArrayForEach(record, records) {
        if (!fields_text(record, "session"))
            return;
    }
    /* A rule's session has no gate to keep it. Its processes are released, and the new probe's rules take
     * them. */
    cJSON_ArrayForEach(record, records) {
        if (fields_integer(record, "n", 0) || fields_integer(record, "pid", 0))
            records_import(drain->daemon->probe, record);
    }
    (void)restart_record_write(fd, "", 0, cJSON_CreateObject());
}

void drain_open(struct daemon *daemon, const char *pin_path)
{
    CLEANUP(globfree) glob_t found = pin_find_old(pin_path);

    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct drain *drain = memory_new(1, sizeof(*drain));

        drain->daemon = daemon;
        drain->probe = old_probe_open(found.gl_pathv[i]);
        drain->sessions = memory_new(old_probe_slots(drain->probe) + 1, sizeof(struct drained *));
        drain->reported = memory_new(old_probe_slots(drain->probe) + 1, sizeof(uint32_t));
        drain->timer = daemon_timer(daemon, on_round, drain);
        drain->next = first_drain(daemon);
        FEATURE_DATA(daemon, restart_feature) = drain;
        copy_records(drain);
        log_notice("the probe in %s has another layout, and stays until its processes are gone%s",
                   found.gl_pathv[i],
                   old_probe_slots(drain->probe) ? "" : "; its maps cannot be read, so its sessions end");
    }
}

static void tie_call(struct drained *drained, const cJSON *record)
{
    SESSION_FOREACH_CALL(call, drained->session) {
        if (call->number != fields_integer(record, "n", 0))
            continue;
        drained->calls = memory_resize(drained->calls, drained->call_count + 1, sizeof(*drained->calls));
        drained->calls[drained->call_count++] =
            (struct drained_call){.call = call, .index = (uint32_t)fields_integer(record, "budget", 0)};
        hold_call(call, 1);
    }
}

static void tie_session(struct drain *drain, struct session *session, const cJSON *records)
{
    struct drained *drained = memory_new(1, sizeof(*drained));
    const cJSON *record;

    *drained = (struct drained){.drain = drain, .session = session};
    cJSON_ArrayForEach(record, records) {
        if (!text_equal(fields_text(record, "session") ?: "", session->id))
            continue;
        if (fields_integer(record, "n", 0))
            tie_call(drained, record);
        else
            drained->index = (uint32_t)fields_integer(record, "budget", 0);
    }
    FEATURE_DATA(session, restart_feature) = drained;
    if (drained->index != BUDGET_NONE && drained->index < old_probe_slots(drain->probe)) {
        drain->sessions[drained->index] = drained;
        return;
    }
    drained->index = BUDGET_NONE;
    drain_forget(session);
}

void drain_start(struct daemon *daemon)
{
    for (struct drain *drain = first_drain(daemon), *next; drain; drain = next) {
        CLEANUP(cJSON_Deletep)
        cJSON *records = restart_record_read_all(old_probe_restart_records(drain->probe));
        struct session *session;

        next = drain->next;
        TAILQ_FOREACH(session, &daemon->sessions, link) {
            if (!drained_of(session))
                tie_session(drain, session, records);
        }
        /* A session that has outlived two layouts is in the restart records of both, and has processes in
         * one. */
        run_round(drain);
    }
    drain_warn(daemon);
}

void drain_warn(const struct daemon *daemon)
{
    if (first_drain(daemon))
        log_notice(
            "processes under an old probe keep the limits that they had, whatever the ceiling says now, "
            "and count toward resources.host apart from the rest; not enforced for them: " DRAIN_UNENFORCED);
}

void drain_close(struct daemon *daemon)
{
    struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link)
        drain_forget(session);
    while (first_drain(daemon)) {
        CLEANUP(freep) struct old_process *processes = NULL;
        struct old_probe *probe = first_drain(daemon)->probe;

        (old_probe_processes(probe, &processes) ? old_probe_close : old_probe_unload)(probe);
        unlink_drain(first_drain(daemon));
    }
}

bool drain_fences(const struct daemon *daemon, const struct credentials *credentials)
{
    for (const struct drain *drain = first_drain(daemon); drain; drain = drain->next) {
        CLEANUP(freep) struct old_process *processes = NULL;
        ssize_t count = old_probe_processes(drain->probe, &processes);

        if (count < 0 || old_probe_has_tagged(drain->probe, credentials->pidfd))
            return true;
        for (ssize_t i = 0; i < count; i++) {
            if ((pid_t)processes[i].process.pid == credentials->pid)
                return true;
        }
    }
    return false;
}

void drain_review(struct session *session)
{
    if (drained_of(session))
        drain_report(drained_of(session)->drain);
}

void drain_describe(const struct session *session, struct unseen_processes *unseen)
{
    const struct drained *drained = drained_of(session);

    if (drained)
        *unseen = (struct unseen_processes){.present = true,
                                            .count = drained->processes,
                                            .server_runs = drained->server_runs,
                                            .must_wait = !drained->terminated || drained->doomed};
}
