#include "daemon/attach/attachment.h"

#include <errno.h>
#include <string.h>

#include "base/io/close_async.h"
#include "base/proc/procfs.h"
#include "daemon/attach/permission.h"
#include "daemon/attach/tap_sync.h"
#include "daemon/attach/walk.h"
#include "daemon/attach/workers.h"
#include "daemon/conn/saved_resources.h"
#include "probe/attach_programs.h"
#include "probe/processes.h"

struct limits attachment_limits(const struct session *session, const struct resources *resources)
{
    struct resources defaults = resources_default_call();
    struct resources ceiling = ceiling_call(session_ceiling(session), "");

    return limits_make(&defaults, resources, &ceiling, session->observe);
}

static struct limits preexisting_job_limits(const struct session *session)
{
    return attachment_limits(session, &attachment_of(session)->resources);
}

static struct limits provisional_limits(const struct session *session)
{
    return attachment_limits(session, &attachment_of(session)->provisional);
}

static bool kills_calls(const struct session *session)
{
    return attachment_of(session)->kills_calls;
}

static enum release_state release_state(const struct session *session)
{
    return attachment_of(session)->state;
}

#define ATTACHED_OPS \
    .server_preexists = true, .preexisting_job_limits = preexisting_job_limits, .kills_calls = kills_calls, \
    .release_state = release_state, .release = walk_to_release

static const struct session_ops attached_ops = {ATTACHED_OPS};

static const struct session_ops tapped_ops = {
    ATTACHED_OPS,
    .calls_arrive_late = true,
    .new_job_limits = provisional_limits,
    .hold_job = tap_sync_hold_job,
    .hold_event = tap_sync_hold_event,
    .resume_jobs = tap_sync_resume_jobs,
};

static struct attachment *make_attached_session(struct session *session, const struct session_ops *ops)
{
    FEATURE_DATA(session, attach_feature) = memory_new(1, sizeof(struct attachment));
    session_set_kind(session, ops);
    return attachment_of(session);
}

static int check(struct connection *connection, int pidfd, bool taps, struct error *error)
{
    struct session *session = connection->session;
    struct budget *job = NULL;

    if (pidfd < 0 || connection->enrolled || !session_is_gated(session) || session->phase != SESSION_OPEN)
        return error_set(error, -EPROTO, "an open session seizes one live process, passed as a pidfd");
    if (!session->budget)
        return error_set(error, -ENOTSUP, "a running server cannot be fenced without the probe");
    if (ASK_FEATURES(session->daemon, must_move_server, session))
        return error_set(error, -ENOTSUP, "cannot enforce cpus: a running server stays in its own cgroup");

    int r = attach_permission_check(connection, pidfd, error);

    /* A tap slows other processes' system calls, reads on through the exec of a set-user-ID program, and its
     * ring stays in the kernel for as long as the gate keeps the descriptor. */
    if (r == 0 && taps && !attach_permission_covers_all(connection))
        return error_set(error, -EPERM, "reading a running server's calls takes root: use sudo");
    if (r == 0 && (processes_job_of(connection->daemon->probe, pidfd, &job) < 0 || job))
        return error_set(error, -EEXIST, "the process has exited, or is fenced already: see `forkfence ps`");
    return r;
}

static int on_attach(const struct control_request *request, struct error *error)
{
    const struct attach_message *attach = &request->message->attach;
    struct connection *connection = request->connection;
    struct session *session = request->session;
    CLEANUP(closep) int pidfd = channel_take_fd(connection->channel);
    struct job *server = NULL;

    if (pidfd >= 0 && procfs_pidfd_pid(pidfd) < 0)
        close_async(TAKE_FD(pidfd));

    struct limits limits = attachment_limits(session, &attach->resources);
    int r = check(connection, pidfd, attach->tap, error) ?: session_require(session, &limits, error);

    if (r < 0)
        return r;

    struct attachment *attachment = make_attached_session(session, attach->tap ? &tapped_ops : &attached_ops);

    attachment->resources = attach->resources;
    attachment->kills_calls = attach->kill_calls;
    if (attach->tap) {
        attachment->provisional = *attach->tap;
        tap_sync_begin(session, preexisting_job_limits);
    }
    connection->enrolled = true;
    if (attach->tap && services_of(session->daemon)->store_queue)
        session_notice(session,
                       "a tap cannot wait for a shared store, so the policy's counters do not apply");
    session_end_startup(session);
    if (attach->tap && session->observe)
        session_only_watch(session);
    session_apply_limits(session);
    TELL_FEATURES(session->daemon, server_attaching, session, pidfd);
    session_suit_server(session, pidfd);
    (void)session_save(session);
    r = job_attach(session, pidfd, &server);
    if (r < 0)
        return error_set(error, r, "cannot fence the running server: %s", strerror(-r));
    walk_to_fence(session, server,
                  connection->pod || attach_permission_covers_all(connection) ? UID_ANY
                                                                              : connection->credentials.uid);
    return 0;
}

/* A tap prints its session's records as they come. */
static void on_record_written(const struct session *session, const cJSON *record)
{
    if (session->ops == &tapped_ops)
        SEND(session_gate(session), OP_RECORD, .document = record);
}

static void save_session(const struct session *session, cJSON *record)
{
    const struct attachment *attachment = attachment_of(session);

    if (!attachment)
        return;
    fields_add(record, "seized", resources_to_json(&attachment->resources));
    fields_add_flag(record, "kill_calls", attachment->kills_calls);
    fields_add_flag(record, "watches", session->only_watches);
}

/* A tap goes with its daemon, so an adopted session has none. */
static void load_session(struct session *session, const cJSON *record)
{
    if (!fields_get(record, "seized"))
        return;

    struct attachment *attachment = make_attached_session(session, &attached_ops);

    attachment->kills_calls = fields_flag(record, "kill_calls");
    saved_resources_read(record, "seized", &attachment->resources);
    if (fields_flag(record, "watches"))
        session_only_watch(session);
}

/* A job that exists already keeps its limits, as a call in flight does. */
static void on_policy_reloaded(struct session *session, const struct propose_message *proposal)
{
    struct attachment *attachment = attachment_of(session);

    if (!attachment)
        return;
    attachment->resources = proposal->call;
    attachment->provisional = proposal->loosest_call;
}

static void on_session_freeing(struct session *session)
{
    CLEANUP(freep) struct attachment *attachment = TAKE(FEATURE_DATA(session, attach_feature));

    if (!attachment)
        return;
    /* The processes that it released are still counted in its budgets, which could not be freed so. If some
     * stay fenced, the budgets stay too, and only leave the totals above them. */
    if (attachment->state == RELEASE_DONE)
        session_clear_running(session);
    else if (attachment->state == RELEASE_FAILED)
        budget_detach(session->daemon->probe, session->budget);
    attach_programs_free(attachment->walker);
    server_tap_free(attachment->tap);
}

struct feature attach_feature = {
    .events.session_freeing = on_session_freeing,
    .requests[OP_ATTACH] = on_attach,
    .stop_work = attach_workers_stop,
    .release = attach_workers_release,
    .policy_reloaded = on_policy_reloaded,
    .record_written = on_record_written,
    .save_session = save_session,
    .load_session = load_session,
};
