#include "daemon/core/session.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/mask.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "daemon/core/budget_limits.h"
#include "daemon/core/call.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/client.h"
#include "daemon/core/culprit.h"
#include "daemon/core/disk_usage.h"
#include "daemon/core/job.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/notes.h"
#include "daemon/core/session_end.h"
#include "daemon/core/shared_limits.h"

enum {
    LONGEST_PROFILE_NAME = 64,
};

static const struct session_ops gated_ops;

static void expire(struct session *session)
{
    if (session->phase != SESSION_OPEN) {
        session_end_escalate(session);
        return;
    }

    struct breach breach = breach_make(LIMIT_TIMEOUT, BREACH_SESSION, &session->limits);

    session_stop(session, &breach, NULL);
}

DEFINE_CALLBACK(on_timer, expire)

static void mask_command(const char *const *command, struct buffer *masked)
{
    CLEANUP(buffer_release) struct buffer argv = {0};

    for (; command && *command; command++)
        buffer_add(&argv, *command, strlen(*command) + 1);
    mask_argv(argv.data, argv.length < EVENT_MAX_ARGV ? argv.length : EVENT_MAX_ARGV, masked);
}

struct session *session_new(struct daemon *daemon, const char *id, uid_t uid)
{
    struct session *session = memory_new(1, sizeof(*session));
    uint64_t random = (uint64_t)clock_wall() << 16;

    if (id)
        (void)snprintf(session->id, sizeof(session->id), "%s", id);
    else if (getrandom(&random, sizeof(random), 0) != 0)
        (void)snprintf(session->id, sizeof(session->id), "%012llx", (unsigned long long)(random >> 16));
    session->daemon = daemon;
    session->ops = &gated_ops;
    session->own_client.session = session;
    memcpy(session->own_client.id, session->id, sizeof(session->id));
    session->uid = uid;
    session->user = user_get(daemon, uid);
    session->user->session_count++;
    session->gate.pidfd = -1;
    session->began = clock_monotonic();
    session->timer = daemon_timer(daemon, on_timer, session);
    TAILQ_INIT(&session->jobs);
    TAILQ_INIT(&session->in_flight);
    TAILQ_INIT(&session->recent);
    TAILQ_INIT(&session->kept_for_jobs);
    TAILQ_INIT(&session->unlogged);
    TAILQ_INSERT_TAIL(&daemon->sessions, session, link);
    return session;
}

void session_set_names(struct session *session, const char *name, const char *grant,
                       const char *const *command)
{
    free(session->name);
    free(session->own_client.grant);
    buffer_release(&session->command);
    session->name = memory_copy(name);
    session->own_client.grant = memory_copy(grant);
    mask_command(command, &session->command);
}

void session_set_pod(struct session *session, const struct pod_name *pod)
{
    if (!pod)
        return;
    session->pod = memory_new(1, sizeof(*pod));
    *session->pod = *pod;
}

void session_set_kind(struct session *session, const struct session_ops *ops)
{
    assert(session_is_gated(session));
    session->ops = ops;
}

void session_set_profile(struct session *session, const char *name)
{
    free(session->profile);
    session->profile = text_copy_fitting(name, LONGEST_PROFILE_NAME);
}

bool session_is_gated(const struct session *session)
{
    return session->ops == &gated_ops;
}

void session_only_watch(struct session *session)
{
    session->only_watches = true;
    budget_detach(session->daemon->probe, session->budget);
}

const struct ceiling *session_ceiling(const struct session *session)
{
    return session->only_watches || session->fenced_as == FENCED_AS_USER ? NULL : session->user->ceiling;
}

void session_apply_limits(struct session *session)
{
    struct resources ceiling = ceiling_session(session_ceiling(session));
    struct error error;

    session->limits = limits_make(&session->wanted, session->fenced_as ? &ceiling : &session->stated,
                                  &ceiling, session->observe);
    if (!session->budget)
        return;

    uint64_t timeout = limits_value(&session->limits, RESOURCE_TIMEOUT);

    budget_apply_limits(session->daemon->probe, session->budget, &session->limits);
    PUBLISH(session->daemon, limits_applied, session);
    new_job_target_publish(session);
    if (session_require(session, &session->limits, &error) < 0)
        log_notice("%s", error.text);
    if (session->phase == SESSION_OPEN)
        daemon_set_deadline(session->timer, session->began, timeout);
}

void session_join_user(struct session *session)
{
    struct probe *probe = session->daemon->probe;
    const struct budget *parent = budget_parent(probe, session->budget);

    session->budget->session.user = budget_index(probe, session->user->budget);
    if (parent && parent->kind != BUDGET_JOB)
        budget_move(probe, session->budget, user_budget(session->user));
}

static int create_budgets(struct session *session, struct error *error)
{
    struct daemon *daemon = session->daemon;
    int r = daemon->probe ? 0 : daemon_arm(daemon, session->wanted.value[RESOURCE_PROCESSES], NULL, error);

    if (r < 0)
        return r;

    struct probe *probe = daemon->probe;

    if (session->user->budget || daemon->is_private)
        session->budget = budget_new(probe, BUDGET_SESSION, user_budget(session->user), &budget_no_limits);
    session->pool =
        session->budget ? budget_new(probe, BUDGET_SHARED, session->budget, &budget_no_limits) : NULL;
    if (!session->pool || session_save(session) < 0)
        return error_set(error, -ENOSPC,
                         "the probe's tables are full: try again when fewer calls are running");
    session->budget->session.user = budget_index(probe, session->user->budget);
    session->budget->session.starting = true;
    return 0;
}

void session_take_defaults_of(struct session *session, pid_t pid)
{
    struct host_capacity capacity = host_capacity_read(pid);

    session->wanted = resources_default_session(&capacity);
    resources_overlay(&session->wanted, &session->stated);
    if (session->pod)
        pod_find_container(session->pod, pid);
}

void session_suit_server(struct session *session, int pidfd)
{
    pid_t server = procfs_pidfd_pid(pidfd);

    if (server <= 0)
        return;
    session_take_defaults_of(session, server);
    session_apply_limits(session);
}

int session_begin(struct daemon *daemon, const struct session_request *request, struct session **opened,
                  struct error *error)
{
    struct session *session = session_new(daemon, NULL, request->gate->uid);

    session_set_names(session, request->name, request->grant, request->command);
    session_set_pod(session, request->pod);
    session->gate = *request->gate;
    session->gate.pidfd = -1;
    session->observe = request->observe;
    session->stated = request->resources;
    session_take_defaults_of(session, request->gate->pid);

    int r = helper_patterns_set(&session->helpers, request->helpers, error);

    if (r == 0 && !daemon->no_probe)
        r = create_budgets(session, error);
    if (r == 0) {
        session_apply_limits(session);
        r = session_require(session, &session->limits, error);
    }
    if (r < 0) {
        session_free(session);
        return r;
    }
    *opened = session;
    return 0;
}

int session_require(struct session *session, const struct limits *limits, struct error *error)
{
    int r = disk_usage_require(session->daemon, &limits->resources, error);

    if (r < 0 || !session->budget || session->counts_cpu ||
        limits_value(limits, RESOURCE_CPU_TIME) == RESOURCE_UNLIMITED)
        return r;
    r = probe_count_cpu(session->daemon->probe, true);
    if (r < 0)
        return error_set(error, r, "cannot enforce cpu_time on this kernel: %s", strerror(-r));
    session->counts_cpu = true;
    session->daemon->cpu_sessions++;
    return 0;
}

void session_end_startup(struct session *session)
{
    SHARED_STORE(session->budget->session.starting, false);
}

void session_terminate(struct session *session)
{
    if (session->phase == SESSION_OPEN)
        session_end_begin(session);
    session_end_end_grace(session);
}

void session_fail(struct session *session, const char *cause)
{
    PUBLISH(session->daemon, session_failed, session, cause);
    session_terminate(session);
}

void session_stop(struct session *session, const struct breach *breach, const struct job *server)
{
    bool enforced = limits_enforce(&session->limits, breach->resource) || breach->level > BREACH_SESSION;

    if (session->phase != SESSION_OPEN && !session->in_grace)
        return;
    lent_budget_end(session);
    if (!enforced) {
        session_report_limit(session, NULL, NULL, breach, LIMIT_ACTION_OBSERVE);
        return;
    }

    struct culprit culprit = server ? culprit_find(breach, NULL, server) : CULPRIT_UNKNOWN;
    CLEANUP(freep) char *text = breach_stop_text(breach, "the server", culprit);
    struct call *call;

    if (!session->in_flight_count)
        session_report_stop(session, NULL, NULL, breach, culprit.line, text);
    TAILQ_FOREACH(call, &session->in_flight, link)
        call_stop(call, NULL, breach);
    session_fail(session, text + strlen("forkfence: "));
}

bool session_knows_all_jobs(const struct session *session)
{
    const struct budget *budget = session->budget;

    if (session->held_jobs)
        return false;
    return !budget || (int32_t)(SHARED_LOAD(budget->session.jobs_begun) - budget->session.jobs_seen) <= 0;
}

void session_touch(struct session *session)
{
    if (session->unsettled)
        return;
    session->unsettled = true;
    TAILQ_INSERT_TAIL(&session->daemon->unsettled, session, unsettled_link);
    event_active(session->daemon->settle, EV_TIMEOUT, 0);
}

static void untouch(struct session *session)
{
    if (session->unsettled)
        TAILQ_REMOVE(&session->daemon->unsettled, session, unsettled_link);
    session->unsettled = false;
}

void session_settle(struct session *session)
{
    review_due_jobs(session);
    untouch(session);
    if (session_knows_all_jobs(session))
        call_collect(session);
    PUBLISH(session->daemon, session_settled, session);
    if (session->in_grace && !session_end_server_runs(session))
        session_end_end_grace(session);
    if (session->phase > SESSION_ENDING && session_end_settle(session))
        session_free(session);
}

void session_free(struct session *session)
{
    struct daemon *daemon = session->daemon;

    log_debug("session %s: freed", session->id);
    PUBLISH(daemon, session_freeing, session);
    /* A daemon that is about to exit frees a closed session even while it keeps processes. */
    if (session->budget && budget_running(session->budget)) {
        SHARED_STORE(session->budget->session.has_programs, false);
        session_lift_limits(session);
    }
    session_move_inner_out(session);
    TAILQ_FOREACH_SAFE(job, &session->jobs, link)
        job_free(job);
    call_free_all(session);
    budget_free(daemon->probe, session->pool);
    budget_free(daemon->probe, session->budget);
    if (session->outer)
        job_release_inner(session->outer);
    if (session->counts_cpu && --daemon->cpu_sessions == 0)
        probe_count_cpu(daemon->probe, false);
    clients_release(session);

    shared_limit_release(&session->limit_state);
    shared_limit_release(&session->pool_limit_state);
    helper_patterns_release(&session->helpers);
    spawn_timing_release(&session->timing);
    table_release(&session->inherited_env, NULL);
    culprit_release(session);
    free(session->pod);
    free(session->profile);
    free(session->name);
    buffer_release(&session->command);
    event_release(session->gate_exit);
    credentials_release(&session->gate);
    event_free(session->timer);
    untouch(session);
    session->user->session_count--;
    TAILQ_REMOVE(&daemon->sessions, session, link);
    free(session);
}
