#include "daemon/attach/walk.h"

#include <errno.h>
#include <string.h>

#include "base/proc/procfs.h"
#include "daemon/attach/workers.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/probe_events.h"
#include "probe/attach_programs.h"
#include "probe/processes.h"

enum {
    MOST_WALKS = 100,
};

/* All that the worker needs, so that it never reads the session. */
struct walk_task {
    struct session *session;
    const struct probe *probe;
    struct walk walk;
    struct attach_programs *walker;
    struct tap_set *tap_set; /* NULL unless it wants a tap */
    struct server_tap *tap;
    struct process_list process_list;
    struct buffer *commands; /* of `process_list` */
    int result;
    int tap_result;
};

static void task_free(struct walk_task *task)
{
    for (size_t i = 0; task->commands && i < task->process_list.count; i++)
        buffer_release(&task->commands[i]);
    free(task->commands);
    processes_release(&task->process_list);
    attach_programs_free(task->walker);
    server_tap_free(task->tap);
    free(task);
}

DEFINE_CLEANUP(struct walk_task *, task_free)

static struct walk_task *task_new(struct session *session)
{
    struct daemon *daemon = session->daemon;
    struct walk_task *task = memory_new(1, sizeof(*task));

    *task = (struct walk_task){.session = session, .probe = daemon->probe};
    task->walk.session = budget_index(daemon->probe, session->budget);
    attachment_of(session)->state = RELEASE_BUSY;
    return task;
}

static void fence(void *context)
{
    struct walk_task *task = context;
    uint32_t serial = budget_at(task->probe, task->walk.session)->serial;

    task->result = attach_programs_open_walk(task->probe, &task->walker);
    if (task->result == 0 && task->tap_set)
        task->tap_result =
            server_tap_open(task->tap_set, task->walk.session, serial, TAP_ATTACH_RING, &task->tap);
    task->result = task->result ?: attach_programs_walk(task->walker, "seize", &task->walk);
    task->result = task->result ?: processes_read(task->probe, &task->process_list);
    task->commands = memory_new(task->process_list.count, sizeof(struct buffer));
    for (size_t i = 0; i < task->process_list.count; i++) {
        const struct process *process = &task->process_list.processes[i];
        const struct budget *job = budget_at(task->probe, process->job);

        if (job && job->job.session == task->walk.session && job->job.preexisting)
            procfs_command((pid_t)process->pid, EVENT_MAX_ARGV, &task->commands[i]);
    }
}

static void hold_to_limits(const struct walk_task *task)
{
    struct session *session = task->session;
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->budget->job.preexisting && !job->budget->job.is_server)
            job->fallback_limits = attachment_limits(session, &attachment_of(session)->resources);
    }
    for (size_t i = 0; i < task->process_list.count; i++) {
        const struct process *process = &task->process_list.processes[i];
        const struct buffer *command = &task->commands[i];

        job = session->daemon->jobs[process->job];
        if (!job || job->session != session || !job->budget->job.preexisting || process->surplus)
            continue;
        if (process->root && !job->budget->job.is_server) {
            job_remember_command(job, buffer_text(command), command->length);
            attribution_at_exec(job, buffer_text(command), command->length);
        }
        PUBLISH(session->daemon, process_found, job, process, command);
    }
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (!job->budget->job.preexisting || job->budget->job.is_server)
            continue;
        job->budget->job.decided = true;
        job_assign(job, NULL, EVIDENCE_SERVER);
        review_attributed(job);
    }
}

static void answer(const struct session *session, const struct walk_task *task)
{
    const struct server_tap *tap = attachment_of(session)->tap;
    struct control_message message = {.op = OP_ATTACHED};

    if (task->walk.foreign)
        session_notice(session, "the server has processes of another user, which are not fenced, nor is "
                                "what they start: that takes sudo");
    if (task->tap_result < 0)
        session_notice(session, "the tap does not load on this kernel (%s), so no call will be seen",
                       strerror(-task->tap_result));
    if (tap && tap->system_call_cost_ns)
        session_notice(session, TAP_COST_NOTICE, tap->system_call_cost_ns);
    /* A private daemon shares the stderr of its gate. */
    if (tap && tap->system_call_cost_ns && !session->daemon->is_private)
        log_notice("session %s has a tap, and " TAP_COST_NOTICE, session->id, tap->system_call_cost_ns);
    if (tap)
        channel_send_fd(session_gate(session)->channel, &message, tap->ring_fd);
    else
        connection_send(session_gate(session), &message);
}

static void on_fenced(void *context, bool abandoned)
{
    CLEANUP(task_freep) struct walk_task *task = context;
    struct session *session = task->session;
    struct error error;

    if (abandoned)
        return;
    attachment_of(session)->state = RELEASE_NOT_BEGUN;
    attachment_of(session)->walker = TAKE(task->walker);
    attachment_of(session)->tap = TAKE(task->tap);
    if (task->result >= 0) {
        session_announce_start(session);
        (void)session_save(session);
    }
    probe_events_sweep(session->daemon);
    session_touch(session);
    if (task->result < 0) {
        error_set(&error, 0, "cannot fence the running server: %s",
                  task->result == -ENOSPC ? "the probe's tables are full; raise resources.session.processes"
                                          : strerror(-task->result));
        session_fail(session, error.text);
    } else if (session_gate(session) && session->phase == SESSION_OPEN) {
        hold_to_limits(task);
        answer(session, task);
    }
}

void walk_to_fence(struct session *session, const struct job *server, uint32_t uid)
{
    struct walk_task *task = task_new(session);

    task->walk.server = budget_index(task->probe, server->budget);
    task->walk.uid = uid;
    task->tap_set = session->ops->calls_arrive_late ? attach_tap_set(session->daemon) : NULL;
    worker_submit(attach_worker(session->daemon, WORKER_FENCE), fence, on_fenced, task);
}

/* A process that keeps forking and exiting can slip through a whole pass. It would then be charged to
 * whichever budget takes its job's slot next. */
static int count_fenced(const struct walk_task *task)
{
    CLEANUP(processes_release) struct process_list process_list = {0};
    int count = processes_read(task->probe, &process_list);

    for (size_t i = 0; count >= 0 && i < process_list.count; i++) {
        const struct budget *job = budget_at(task->probe, process_list.processes[i].job);

        count += job && job->job.session == task->walk.session;
    }
    return count;
}

static void release(void *context)
{
    struct walk_task *task = context;

    server_tap_free(TAKE(task->tap));
    task->result = task->walker ? 0 : attach_programs_open_walk(task->probe, &task->walker);
    if (task->result < 0)
        return;
    task->result = 1;
    for (int walk = 0; task->result > 0 && walk < MOST_WALKS; walk++)
        task->result = attach_programs_walk(task->walker, "release", &task->walk) ?: count_fenced(task);
}

static void on_released(void *context, bool abandoned)
{
    CLEANUP(task_freep) struct walk_task *task = context;
    struct session *session = task->session;

    if (abandoned)
        return;
    attachment_of(session)->state = task->result ? RELEASE_FAILED : RELEASE_DONE;
    probe_events_catch_up(session->daemon);
    session_touch(session);
    PUBLISH(session->daemon, process_released, session->daemon);
}

void walk_to_release(struct session *session)
{
    struct attachment *attachment = attachment_of(session);
    struct walk_task *task = task_new(session);

    session_lift_limits(session);
    task->walker = TAKE(attachment->walker);
    task->tap = TAKE(attachment->tap);
    worker_submit(attach_worker(session->daemon, WORKER_RELEASE), release, on_released, task);
}
