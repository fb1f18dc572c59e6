#include "daemon/core/probe_events.h"

#include "base/clock.h"
#include "base/mask.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/culprit.h"
#include "daemon/core/job.h"
#include "daemon/core/reaper.h"
#include "daemon/core/shared_limits.h"

enum {
    BATCH_DELAY_MS = 20,
    COMMAND_SHOWN_BYTES = 60,
};

void job_remember_command(struct job *job, const char *argv, size_t length)
{
    struct buffer line = {0};

    mask_argv_line(argv, length, COMMAND_SHOWN_BYTES, &line);
    free(job->last_command);
    job->last_command = buffer_take(&line);
}

static void share_command(const struct job *job)
{
    if (!job->call)
        return;
    free(job->call->last_command);
    job->call->last_command = memory_copy(job->last_command);
}

static void read_exec(struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    bool first = !job->last_command;

    job_remember_command(job, argv, length);
    culprit_follow(job, event, argv, length);
    if (event->root)
        PUBLISH(job->session->daemon, job_entered, job);
    if (first)
        server_restart_at_exec(job, argv, length, event->output);
    if (event->root) {
        if (!job->session->output) {
            job->session->output = event->output;
            (void)session_save(job->session);
        }
        job_confirm_enrolment(job);
        /* Behind a launcher, the server's own command line could pass for a helper's. */
        if (!job->budget->job.is_server || event->output != job->session->output)
            attribution_at_exec(job, argv, length);
        attribution_after_exec(job);
    }
    if (job->session->ops->job_exec)
        job->session->ops->job_exec(job, event, argv, length);
    share_command(job);
}

static void on_exec(struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    read_exec(job, event, argv, length);
    PUBLISH(job->session->daemon, process_exec, job, event, argv, length);
    if (event->root || job->session->ops->jobs_are_calls)
        review_attributed(job);
}

void probe_events_found(struct job *job, const struct process *process, uint32_t output,
                        const struct buffer *argv)
{
    struct probe_event event = {.kind = EVENT_EXEC,
                                .job = process->job,
                                .pid = process->pid,
                                .ppid = process->ppid,
                                .output = output,
                                .root = true};

    if (argv->length) {
        read_exec(job, &event, argv->data, argv->length);
        PUBLISH(job->session->daemon, process_found, job, process, argv);
    }
    review_attributed(job);
}

static void on_limit(struct job *job, const struct probe_event *event)
{
    job->session->pid_at_limit = event->pid;
    for (struct job *level = job; level; level = level->session->outer)
        review_job(level);
    shared_limit_review(job->session);
    shared_limit_review_sandbox(job);
}

void probe_events_handle(void *context, const struct probe_event *event, const char *argv, size_t length)
{
    struct daemon *daemon = context;
    struct job *job = job_get(daemon, event->job, event->serial);

    if (!job)
        return;
    /* Any other event may lead to a note, which the session's next reply must carry. */
    if (event->kind != EVENT_GROWTH)
        lent_budget_end(job->session);
    if (job->is_held) {
        job->session->ops->hold_event(job, event, argv, length);
        return;
    }
    switch (event->kind) {
    case EVENT_EXEC:
        on_exec(job, event, argv, length);
        break;
    case EVENT_EXEC_ENV:
        exec_env_read(&job->exec_env, argv, length, event->output, event->truncated);
        break;
    case EVENT_EXIT:
        PUBLISH(daemon, process_exit, job, event);
        if (job->session->ops->job_exit && event->root)
            job->session->ops->job_exit(job, !event->status);
        culprit_follow(job, event, NULL, 0);
        break;
    case EVENT_GROWTH:
        culprit_follow(job, event, NULL, 0);
        break;
    case EVENT_LIMIT:
        on_limit(job, event);
        break;
    case EVENT_IDLE:
        PUBLISH(daemon, job_idle, job);
        review_job(job);
        job_retire(job);
        break;
    default:
        PUBLISH(daemon, other_probe_event, job, event, argv);
        break;
    }
}

static bool is_idle(const struct job *job)
{
    return job->pidfd < 0 && !SHARED_LOAD(job->budget->job.fork_pending) && !budget_running(job->budget);
}

static void sweep(struct daemon *daemon)
{
    struct probe *probe = daemon->probe;
    CLEANUP(freep) uint32_t *idle = memory_new(probe->slots, sizeof(uint32_t));
    struct session *session;

    for (uint32_t index = BUDGET_HOST; index < budget_slots_used(probe); index++) {
        struct job *job = job_get(daemon, index, budget_at(probe, index)->serial);

        if (job && is_idle(job))
            idle[index] = job->serial;
    }
    /* Every event of the jobs that were found idle is in the ring by now. */
    probe_read(probe, probe_events_handle, daemon);
    PUBLISH(daemon, sweep, daemon);
    for (uint32_t index = 0; index < probe->slots; index++) {
        struct job *job = daemon->jobs[index];

        if (!job || job->is_held)
            continue;
        review_attributed(job);
        review_job(job);
        shared_limit_review_sandbox(job);
        if (idle[index] == job->serial)
            job_retire(job);
    }
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        culprit_sweep(session);
        shared_limit_review(session);
    }
    reaper_wake(daemon);
}

static size_t read_events(struct daemon *daemon, bool force_sweep)
{
    size_t count = probe_read(daemon->probe, probe_events_handle, daemon);
    uint64_t lost = SHARED_LOAD(daemon->probe->state->lost) - daemon->probe->state->lost_seen;

    daemon->probe->state->lost_seen += lost;
    if (lost)
        PUBLISH(daemon, events_lost, daemon, lost);
    if (lost || force_sweep)
        sweep(daemon);
    return count;
}

void probe_events_catch_up(struct daemon *daemon)
{
    read_events(daemon, false);
}

void probe_events_sweep(struct daemon *daemon)
{
    read_events(daemon, true);
}

/* While events keep coming the daemon looks every few milliseconds, and the probe spares each exec and exit
 * the cost of waking it. */
static void on_readable_events(struct daemon *daemon)
{
    SHARED_STORE(daemon->probe->state->batching, true);
    if (!evtimer_pending(daemon->events_batch, NULL))
        evtimer_add(daemon->events_batch, CLOCK_DELAY(BATCH_DELAY_MS));
    read_events(daemon, false);
}

static void on_batch_due(struct daemon *daemon)
{
    bool was_batching = SHARED_LOAD(daemon->probe->state->batching);
    bool busy = read_events(daemon, false) > 0;

    SHARED_STORE(daemon->probe->state->batching, busy);
    /* Look once more after clearing the flag: the probe may have just read it, and sent an event silently. */
    if (busy || was_batching)
        evtimer_add(daemon->events_batch, CLOCK_DELAY(BATCH_DELAY_MS));
}

DEFINE_CALLBACK(on_readable, on_readable_events)
DEFINE_CALLBACK(on_batch, on_batch_due)

void probe_events_start(struct daemon *daemon)
{
    daemon->events_batch = daemon_timer(daemon, on_batch, daemon);
    daemon->events_readable =
        event_new(daemon->base, daemon->probe->events_fd, EV_READ | EV_PERSIST, on_readable, daemon);
    event_add(daemon->events_readable, NULL);
    SHARED_STORE(daemon->probe->state->batching, false); /* an earlier daemon may have left it set */
}
