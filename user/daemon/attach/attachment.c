#include "daemon/attach/attachment.h"

#include <errno.h>
#include <string.h>

#include "base/io/close_async.h"
#include "base/io/worker.h"
#include "base/proc/procfs.h"
#include "daemon/attach/permission.h"
#include "daemon/attach/tap_sync.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/probe_events.h"
#include "daemon/report/audit_events.h"
#include "daemon/restart/save.h"
#include "probe/attach_programs.h"
#include "probe/processes.h"
#include "protocol/fields.h"

enum {
    MOST_WALKS = 100,
};

/* The worker's own, so that it never reads the session. */
struct walk_task {
    struct session *session;
    const struct probe *probe;
    struct walk walk;
    struct attach_programs *walker;
    bool wants_tap;
    struct attach_programs *tap;
    struct process_list process_list;
    struct buffer *commands; /* of the roster's processes */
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
    attach_programs_free(task->tap);
    free(task);
}

DEFINE_CLEANUP(struct walk_task *, task_free)

static struct walk_task *task_new(struct session *session)
{
    struct daemon *daemon = session->daemon;
    struct walk_task *task = memory_new(1, sizeof(*task));

    *task = (struct walk_task){.session = session, .probe = daemon->probe};
    task->walk.session = budget_index(daemon->probe, session->budget);
    session->attachment->busy = true;
    return task;
}

static void submit(struct worker **worker, void (*run)(void *), void (*finish)(void *, bool),
                   struct walk_task *task)
{
    if (!*worker)
        *worker = worker_new(task->session->daemon->base);
    worker_submit(*worker, run, finish, task);
}

struct limits attachment_limits(const struct session *session, const struct resources *resources)
{
    struct resources defaults = resources_default_call();
    struct resources ceiling = ceiling_call(session_ceiling(session), "");

    return limits_make(&defaults, resources, &ceiling, session->observe);
}

static void seize(void *context)
{
    struct walk_task *task = context;
    struct tap_state state = {task->walk.server, budget_at(task->probe, task->walk.server)->serial, 0};

    task->result = attach_programs_open_walk(task->probe, &task->walker);
    if (task->result == 0 && task->wants_tap)
        task->tap_result = attach_programs_open_tap(task->probe, &state, &task->tap);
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
            job->fallback_limits = attachment_limits(session, &session->attachment->resources);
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
        record_found(job, process, command);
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
    const struct attach_programs *tap = session->attachment->tap;
    cJSON *message = fields_new("seized");

    if (task->walk.foreign)
        connection_send_notice(session->connection,
                               "the server has processes of another user, which are not fenced, nor is "
                               "what they start: that takes sudo");
    if (task->tap_result < 0)
        connection_send_notice(session->connection,
                               "the tap does not load on this kernel (%s), so no call will be seen",
                               strerror(-task->tap_result));
    if (tap)
        channel_send_fd(session->connection->channel, message, attach_programs_ring_fd(tap));
    else
        channel_send(session->connection->channel, message);
}

static void on_seized(void *context, bool abandoned)
{
    CLEANUP(task_freep) struct walk_task *task = context;
    struct session *session = task->session;
    struct error error;

    if (abandoned)
        return;
    session->attachment->busy = false;
    session->attachment->walker = TAKE(task->walker);
    session->attachment->tap = TAKE(task->tap);
    if (task->result >= 0) {
        record_session_start(session);
        (void)restart_save_session(session);
    }
    probe_events_sweep(session->daemon);
    session_touch(session);
    if (task->result < 0) {
        error_set(&error, 0, "cannot fence the running server: %s",
                  task->result == -ENOSPC ? "the probe's tables are full; raise resources.session.processes"
                                          : strerror(-task->result));
        connection_fail(session->connection, error.text);
        session_terminate(session);
    } else if (session->connection && session->phase == SESSION_OPEN) {
        hold_to_limits(task);
        answer(session, task);
    }
}

static int check(struct connection *connection, int pidfd, bool taps, struct error *error)
{
    struct session *session = connection->session;
    struct budget *job = NULL;

    if (pidfd < 0 || connection->enrolled || session->phase != SESSION_OPEN)
        return error_set(error, -EPROTO, "an open session seizes one live process, passed as a pidfd");
    if (!session->budget)
        return error_set(error, -ENOTSUP, "a running server cannot be fenced without the probe");
    if (session->session_cgroup.needs_cpus)
        return error_set(error, -ENOTSUP, "cannot enforce cpus: a running server stays in its own cgroup");

    int r = attach_permission_check(connection, pidfd, error);

    /* A tap slows other processes' system calls, reads on through the exec of a set-user-ID program, and its
     * ring stays in the kernel for as long as the gate keeps the descriptor. */
    if (r == 0 && taps && !attach_permission_cover_all(connection))
        return error_set(error, -EPERM, "reading a running server's calls takes root: use sudo");
    if (r == 0 && (processes_job_of(connection->daemon->probe, pidfd, &job) < 0 || job))
        return error_set(error, -EEXIST, "the process has exited, or is fenced already: see `forkfence ps`");
    return r;
}

int attachment_on_attach(struct connection *connection, const cJSON *message, struct error *error)
{
    CLEANUP(closep) int pidfd = channel_take_fd(connection->channel);
    struct session *session = connection->session;
    const cJSON *tap = fields_get(message, "tap");
    struct attachment attachment = {.kills_calls = fields_flag(message, "kill_calls"),
                                    .watches = tap && session->observe};
    struct job *server = NULL;

    if (pidfd >= 0 && procfs_pidfd_pid(pidfd) < 0)
        close_async(TAKE_FD(pidfd));

    int r = check(connection, pidfd, tap, error);

    r = r ?: resources_from_json(fields_get(message, "resources"), &attachment.resources, error);
    if (r < 0)
        return r;

    struct limits limits = attachment_limits(session, &attachment.resources);

    r = session_require(session, &limits, error);
    if (r == 0 && tap)
        r = tap_sync_begin(session, tap, error);
    if (r < 0)
        return r;
    if (session->tap_sync && session->daemon->store_queue)
        connection_send_notice(connection,
                               "a tap cannot wait for a shared store, so the policy's counters do not apply");
    connection->enrolled = true;
    session->attachment = memory_new(1, sizeof(attachment));
    *session->attachment = attachment;
    session->session_cgroup.obstacle = memory_copy("a running server stays in its own cgroup");
    SHARED_STORE(session->budget->session.starting, false);
    if (attachment.watches)
        budget_detach(session->daemon->probe, session->budget);
    session_apply_limits(session);
    session_suit_server(session, pidfd);
    (void)restart_save_session(session);
    r = job_attach(session, pidfd, &server);
    if (r < 0)
        return error_set(error, r, "cannot fence the running server: %s", strerror(-r));

    struct walk_task *task = task_new(session);

    task->walk.server = budget_index(task->probe, server->budget);
    task->walk.uid = attach_permission_cover_all(connection) ? UID_ANY : connection->credentials.uid;
    task->wants_tap = session->tap_sync;
    submit(&session->daemon->walk_worker, seize, on_seized, task);
    return 0;
}

bool attachment_spares(const struct job *job)
{
    const struct attachment *attachment = job->session->attachment;

    if (job->budget->job.is_server)
        return true;
    if (budget_ending(job->session->daemon->probe, job->budget))
        return false;
    return !attachment->kills_jobs && (!attachment->kills_calls || job->evidence == EVIDENCE_SERVER);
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

    attach_programs_free(TAKE(task->tap));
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
    session->attachment->busy = false;
    session->attachment->released = true;
    session->attachment->stuck = task->result != 0;
    probe_events_catch_up(session->daemon);
    session_touch(session);
}

static void lift_limits(struct session *session)
{
    struct probe *probe = session->daemon->probe;
    struct session *inner;
    struct job *job;

    session->budget->session.job_limits = budget_no_limits;
    SHARED_STORE(session->budget->session.new_job_target,
                 word_make(session->epoch, budget_index(probe, session->budget)));
    budget_set_limits(session->budget, &budget_no_limits);
    budget_set_limits(session->pool, &budget_no_limits);
    TAILQ_FOREACH(job, &session->jobs, link) {
        budget_set_limits(job->budget, &budget_no_limits);
        if (job->call)
            budget_set_limits(job->call->budget, &budget_no_limits);
    }
    TAILQ_FOREACH(inner, &session->daemon->sessions, link) {
        if (!inner->outer || inner->outer->session != session)
            continue;
        budget_move(probe, inner->budget, budget_at(probe, BUDGET_HOST));
        TAKE(inner->outer)->inner_sessions--;
    }
}

bool attachment_release(struct session *session)
{
    struct attachment *attachment = session->attachment;

    if (attachment->busy || attachment->released)
        return attachment->released;
    lift_limits(session);

    struct walk_task *task = task_new(session);

    task->walker = TAKE(attachment->walker);
    task->tap = TAKE(attachment->tap);
    submit(&session->daemon->release_worker, release, on_released, task);
    return false;
}

void attachment_free(struct session *session)
{
    if (!session->attachment)
        return;
    if (session->attachment->released)
        budget_detach(session->daemon->probe, session->budget);
    attach_programs_free(session->attachment->walker);
    attach_programs_free(session->attachment->tap);
    free(TAKE(session->attachment));
}
