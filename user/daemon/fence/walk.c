#include "daemon/fence/walk.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "base/proc/procfs.h"
#include "daemon/core/job.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/rule_session.h"
#include "daemon/fence/candidates.h"
#include "probe/processes.h"

enum {
    FIRST_RETRY_MS = 125,
    COMPLAINT_RETRY_MS = 1000,
    LAST_RETRY_MS = 32000,
};

/* The first process of a job, as the thread found it. */
struct first_process {
    struct process process;
    uint32_t serial; /* of the job */
    uint32_t output;
    struct buffer argv;
};

struct fence_walk {
    struct daemon *daemon;
    struct worker *worker;
    struct event *timer;
    bool is_busy;
    bool is_requested;
    bool take_is_due;   /* the last task has lifted sessions */
    int retry_delay_ms; /* 0 unless the last walk has failed */

    /* These belong to the thread while it is busy. */
    struct attach_programs *walker; /* loaded only while there is work */
    bool lifts;
    int result;
    struct first_process *found;
    size_t found_count;
};

static void release_found(struct fence_walk *walk)
{
    for (size_t i = 0; i < walk->found_count; i++)
        buffer_release(&walk->found[i].argv);
    free(TAKE(walk->found));
    walk->found_count = 0;
}

static const struct budget *session_budget_of(const struct probe *probe, const struct process *process)
{
    const struct budget *job = budget_at(probe, process->job);

    return job ? budget_at(probe, job->job.session) : NULL;
}

/* The probe has sent no event of the exec of a process that a walk took. */
static void read_first_processes(struct fence_walk *walk)
{
    CLEANUP(processes_release) struct process_list list = {0};
    const struct probe *probe = walk->daemon->probe;

    (void)processes_read(probe, &list);
    walk->found = memory_new(list.count, sizeof(*walk->found));
    for (const struct process *process = list.processes; process < list.processes + list.count; process++) {
        const struct budget *session = session_budget_of(probe, process);
        struct first_process *first = &walk->found[walk->found_count];

        if (!process->root || process->surplus || !session || !session->session.fenced_as)
            continue;
        first->process = *process;
        first->serial = budget_at(probe, process->job)->serial;
        first->output = (uint32_t)procfs_fd_inode((pid_t)process->pid, STDOUT_FILENO);
        if (process->execed)
            procfs_command((pid_t)process->pid, EVENT_MAX_ARGV, &first->argv);
        walk->found_count++;
    }
}

static void run(void *task)
{
    struct fence_walk *walk = task;
    const struct probe *probe = walk->daemon->probe;
    struct walk pass = {.daemon = (uint32_t)getpid()};

    walk->result = walk->walker ? 0 : attach_programs_open_fence_walk(probe, &walk->walker);
    if (walk->result < 0)
        return;
    if (walk->lifts) {
        walk->result = attach_programs_walk(walk->walker, "lift", &pass);
        return;
    }
    if (SHARED_LOAD(probe->rules->needs) & ~RULES_BY_POD)
        candidates_find(probe, walk->walker);
    if (SHARED_LOAD(probe->rules->needs) & RULES_BY_POD)
        walk->result = attach_programs_walk(walk->walker, "find_entry_points", &pass);
    walk->result = walk->result ?: attach_programs_walk(walk->walker, "take", &pass);
    if (walk->result == 0 && (pass.unplaced || pass.postponed))
        walk->result = pass.unplaced ? -ENOSPC : -EBUSY;
    /* The candidates go with it, so that none outlasts its rule. */
    attach_programs_free(TAKE(walk->walker));
    read_first_processes(walk);
}

static bool awaits_release(const struct session *session)
{
    return session->fenced_as && session->budget->session.is_lifted && !session->is_released;
}

static bool any_awaits_release(const struct daemon *daemon)
{
    const struct session *session;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (awaits_release(session))
            return true;
    }
    return false;
}

/* A process that keeps forking can slip through a whole pass, and one that is being killed is left alone. */
static void end_released_sessions(struct daemon *daemon)
{
    CLEANUP(processes_release) struct process_list list = {0};
    CLEANUP(freep) bool *occupied = memory_new(daemon->probe->slots, sizeof(bool));
    struct session *session;

    if (processes_read(daemon->probe, &list) < 0)
        return;
    for (size_t i = 0; i < list.count; i++)
        occupied[budget_index(daemon->probe, session_budget_of(daemon->probe, &list.processes[i]))] = true;
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (awaits_release(session) && !occupied[budget_index(daemon->probe, session->budget)])
            rule_session_end_lifted(session);
    }
    probe_events_sweep(daemon);
}

/* The first process of a session goes first, because the others are told apart by its output. */
static void introduce(const struct fence_walk *walk, bool of_sessions)
{
    for (size_t i = 0; i < walk->found_count; i++) {
        const struct first_process *first = &walk->found[i];
        struct job *job = job_get(walk->daemon, first->process.job, first->serial);

        if (job && job->live && !job->last_command && (job->budget->job.origin == BUDGET_NONE) == of_sessions)
            probe_events_found(job, &first->process, first->output, &first->argv);
    }
}

static void retry_later(struct fence_walk *walk)
{
    walk->retry_delay_ms = MIN(2 * walk->retry_delay_ms ?: FIRST_RETRY_MS, LAST_RETRY_MS);
    if (walk->retry_delay_ms == COMPLAINT_RETRY_MS)
        log_notice(
            "some running processes are not yet as the `fence` rules say (%s); trying again until they are",
            walk->result == -ENOSPC ? "the probe's tables are full" : strerror(-walk->result ?: EBUSY));
    evtimer_add(walk->timer, CLOCK_DELAY(walk->retry_delay_ms));
}

static void finish(struct fence_walk *walk)
{
    walk->retry_delay_ms = 0;
    attach_programs_free(TAKE(walk->walker));
}

static void on_done(void *task, bool abandoned)
{
    struct fence_walk *walk = task;

    if (abandoned)
        return;
    walk->is_busy = false;
    probe_events_sweep(walk->daemon);
    introduce(walk, true);
    introduce(walk, false);
    release_found(walk);
    if (walk->lifts)
        end_released_sessions(walk->daemon);
    /* What cannot be released must not keep the new rules from applying, so a take follows each lift. */
    walk->take_is_due = walk->lifts && SHARED_LOAD(walk->daemon->probe->rules->needs);
    if (walk->is_requested || walk->take_is_due)
        evtimer_add(walk->timer, CLOCK_DELAY(0));
    else if (walk->result < 0 || any_awaits_release(walk->daemon))
        retry_later(walk);
    else
        finish(walk);
}

static void begin(struct fence_walk *walk)
{
    bool has_rules = SHARED_LOAD(walk->daemon->probe->rules->needs);

    if (walk->is_busy)
        return;
    walk->lifts = any_awaits_release(walk->daemon) && !walk->take_is_due;
    walk->is_requested = false;
    walk->is_busy = walk->lifts || has_rules;
    if (walk->is_busy)
        worker_submit(walk->worker, run, on_done, walk);
    else
        finish(walk);
}

DEFINE_CALLBACK(on_timer, begin)

struct fence_walk *fence_walk_new(struct daemon *daemon)
{
    struct fence_walk *walk = memory_new(1, sizeof(*walk));

    walk->daemon = daemon;
    walk->worker = worker_new(daemon->base);
    walk->timer = daemon_timer(daemon, on_timer, walk);
    return walk;
}

void fence_walk_free(struct fence_walk *walk)
{
    if (!walk)
        return;
    worker_free(walk->worker);
    event_free(walk->timer);
    attach_programs_free(walk->walker);
    release_found(walk);
    free(walk);
}

void fence_walk_request(struct fence_walk *walk)
{
    walk->is_requested = true;
    walk->take_is_due = false;
    evtimer_add(walk->timer, CLOCK_DELAY(0));
}
