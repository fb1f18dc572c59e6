#include "daemon/core/session.h"
#include "daemon/api/admit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

#include "audit/mask.h"
#include "base/clock.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "daemon/agent/agent.h"
#include "daemon/attach/attachment.h"
#include "daemon/attach/tap_sync.h"
#include "daemon/cgroups/mover.h"
#include "daemon/conn/connection.h"
#include "daemon/containers/container.h"
#include "daemon/core/call.h"
#include "daemon/core/client.h"
#include "daemon/core/job.h"
#include "daemon/core/new_job_target.h"
#include "daemon/core/notes.h"
#include "daemon/core/session_end.h"
#include "daemon/core/shared_limits.h"
#include "daemon/memory/smaps_sampler.h"
#include "daemon/report/audit_events.h"
#include "daemon/restart/drain.h"
#include "daemon/restart/save.h"
#include "probe/processes.h"
#include "protocol/fields.h"

enum {
    LEVELS_PER_FENCE = 3,
};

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

static cJSON *masked_command(const cJSON *command)
{
    CLEANUP(buffer_release) struct buffer argv = {0};
    const cJSON *argument;

    cJSON_ArrayForEach(argument, command) {
        if (cJSON_IsString(argument))
            buffer_add(&argv, argument->valuestring, strlen(argument->valuestring) + 1);
    }
    return mask_argv_array(argv.data, argv.length < EVENT_MAX_ARGV ? argv.length : EVENT_MAX_ARGV);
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
    session->uid = uid;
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

static void release_names(struct session *session)
{
    cJSON_Delete(session->command);
    free(session->name);
    free(session->grant);
}

void session_set_names(struct session *session, const char *name, const char *grant, const cJSON *command)
{
    release_names(session);
    session->name = memory_copy(name);
    session->grant = memory_copy(grant);
    session->command = masked_command(command);
}

const struct ceiling *session_ceiling(const struct session *session)
{
    return attachment_only_watches(session) ? NULL : session->daemon->ceiling;
}

void session_apply_limits(struct session *session)
{
    struct resources ceiling = ceiling_session(session_ceiling(session));
    struct error error;

    session->limits = limits_make(&session->wanted, &session->stated, &ceiling, session->observe);
    if (!session->budget)
        return;

    struct budget_limits limits = limits_for_probe(&session->limits);
    uint64_t timeout = limits_value(&session->limits, RESOURCE_TIMEOUT);

    budget_set_limits(session->budget, &limits);
    session_cgroup_update(session);
    new_job_target_publish(session);
    if (session_require(session, &session->limits, &error) < 0)
        log_notice("%s", error.text);
    if (session->phase == SESSION_OPEN)
        daemon_set_deadline(session->timer, session->began, timeout);
}

static int create_budgets(struct session *session, struct error *error)
{
    struct daemon *daemon = session->daemon;
    int r = daemon->probe ? 0 : daemon_arm(daemon, session->wanted.value[RESOURCE_PROCESSES], NULL, error);

    if (r < 0)
        return r;

    struct probe *probe = daemon->probe;

    session->budget = budget_new(probe, BUDGET_SESSION, budget_at(probe, BUDGET_HOST), &budget_no_limits);
    session->pool =
        session->budget ? budget_new(probe, BUDGET_SHARED, session->budget, &budget_no_limits) : NULL;
    if (!session->pool || restart_save_session(session) < 0)
        return error_set(error, -ENOSPC,
                         "the probe's tables are full: try again when fewer calls are running");
    session->budget->session.starting = true;
    return 0;
}

static void want_defaults_of(struct session *session, pid_t pid)
{
    struct host_capacity machine = host_capacity_read(pid);

    session->wanted = resources_default_session(&machine);
    resources_overlay(&session->wanted, &session->stated);
}

void session_suit_server(struct session *session, int pidfd)
{
    pid_t server = procfs_pidfd_pid(pidfd);

    if (server <= 0)
        return;
    want_defaults_of(session, server);
    session_apply_limits(session);
}

int session_begin(struct daemon *daemon, const struct session_request *request, struct session **opened,
                  struct error *error)
{
    struct session *session = session_new(daemon, NULL, request->gate->uid);

    session_set_names(session, request->name, request->grant, request->command);
    session->gate = *request->gate;
    session->gate.pidfd = -1;
    session->observe = request->observe;
    session->stated = request->resources;
    want_defaults_of(session, request->gate->pid);

    int r = helper_patterns_compile(&session->helpers, request->helpers, error);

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
    if (!session->budget || session->counts_cpu ||
        limits_value(limits, RESOURCE_CPU_TIME) == RESOURCE_UNLIMITED)
        return 0;

    int r = probe_count_cpu(session->daemon->probe, true);

    if (r < 0)
        return error_set(error, r, "cannot enforce cpu_time on this kernel: %s", strerror(-r));
    session->counts_cpu = true;
    session->daemon->cpu_sessions++;
    return 0;
}

/* A process that is already fenced takes the whole session under the job that it is in. */
static int nest(struct session *session, struct job *outer, struct error *error)
{
    int depth = 1 + LEVELS_PER_FENCE;

    for (const struct job *job = outer; job; job = job->session->outer)
        depth += LEVELS_PER_FENCE;
    if (depth > BUDGET_MAX_DEPTH)
        return error_set(error, -ELOOP, "fences nest at most three deep");
    session->outer = outer;
    outer->inner_sessions++;
    budget_move(session->daemon->probe, session->budget, outer->budget);
    return 0;
}

static int fence(struct session *session, int *pidfd, struct call *call, struct error *error)
{
    struct daemon *daemon = session->daemon;
    struct budget *budget = NULL;
    int r = processes_job_of(daemon->probe, *pidfd, &budget);
    struct job *present =
        budget ? job_get(daemon, budget_index(daemon->probe, budget), budget->serial) : NULL;

    /* The gate is repeating a question that an earlier daemon acted on. */
    if (present && present->session == session)
        return 0;
    if (r == 0 && ((budget && !present) || !TAILQ_EMPTY(&session->jobs) || session->outer))
        r = -EEXIST;
    if (r == 0 && present && !attachment_only_watches(present->session) && nest(session, present, error) < 0)
        return -ELOOP;
    if (r == 0) {
        session_suit_server(session, *pidfd);
        r = job_enrol(session, TAKE_FD(*pidfd), call);
    }
    return r < 0 ? error_set(error, r, "cannot fence the new process: %s", strerror(-r)) : 0;
}

int session_enrol(struct session *session, int pidfd, struct call *call, struct error *error)
{
    CLEANUP(closep) int owned = pidfd;
    int r = session->budget ? fence(session, &owned, call, error) : 0;

    if (r < 0)
        return r;
    container_warn_if_blind(session);
    record_session_start(session);
    audit_flush(session->daemon->audit);
    (void)restart_save_session(session);
    return 0;
}

void session_note_client(struct session *session, int64_t client, char *text)
{
    const struct client *owner = client_find(session, client);

    if (session->agent) {
        agent_tell(session, text);
        free(text);
        return;
    }
    if (!session->notes)
        session->notes = cJSON_CreateArray();

    cJSON *notes = owner ? owner->notes : client ? NULL : session->notes;

    if (notes)
        notes_add(notes, text);
    if (!client)
        (void)restart_save_session(session);
    free(text);
}

void session_note(struct session *session, char *text)
{
    session_note_client(session, 0, text);
}

void session_terminate(struct session *session)
{
    if (session->phase == SESSION_OPEN)
        session_end_begin(session);
    session_end_end_grace(session);
}

void session_stop(struct session *session, const struct breach *breach, const char *last_command)
{
    bool enforced = limits_enforce(&session->limits, breach->resource) || breach->level == BREACH_HOST;

    if (session->phase != SESSION_OPEN && !session->in_grace)
        return;
    if (!enforced || !session->in_flight_count)
        record_limit(session, NULL, NULL, breach, enforced ? "kill" : "observe");
    if (!enforced)
        return;

    CLEANUP(freep) char *text = breach_stop_text(breach, "the server", last_command);
    struct call *call;

    TAILQ_FOREACH(call, &session->in_flight, link)
        call_stop(call, breach);
    connection_fail(session->connection, text + strlen("forkfence: "));
    session_terminate(session);
}

bool session_knows_all_jobs(const struct session *session)
{
    const struct budget *budget = session->budget;

    if (session->tap_sync && session->tap_sync->waiting)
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
    untouch(session);
    if (session_knows_all_jobs(session))
        call_collect(session);
    sampler_wake(session);
    cgroup_mover_wake(session);
    if (session->in_grace && !session_end_server_runs(session))
        session_end_end_grace(session);
    if (session->phase > SESSION_ENDING && session_end_settle(session))
        session_free(session);
}

void session_free(struct session *session)
{
    struct daemon *daemon = session->daemon;

    if (daemon->subscriber)
        daemon->subscriber->forget(daemon->subscriber, session);
    connection_forget_session(session->connection);
    drain_forget(session);
    session_cgroup_release(session);
    attachment_free(session);
    TAILQ_FOREACH_SAFE(job, &session->jobs, link)
        job_free(job);
    call_free_all(session);
    tap_sync_free(session->tap_sync);
    agent_free(session->agent);
    restart_forget_session(session);
    budget_free(daemon->probe, session->pool);
    budget_free(daemon->probe, session->budget);
    if (session->outer)
        job_release_inner(session->outer);
    if (session->counts_cpu && --daemon->cpu_sessions == 0)
        probe_count_cpu(daemon->probe, false);
    clients_release(session);
    admission_forget(session);
    shared_limit_release(&session->limit_state);
    shared_limit_release(&session->pool_limit_state);
    helper_patterns_release(&session->helpers);
    spawn_timing_release(&session->timing);
    table_release(&session->inherited_env, NULL);
    release_names(session);
    event_release(session->gate_exit);
    credentials_release(&session->gate);
    event_free(session->timer);
    cJSON_Delete(session->notes);
    untouch(session);
    TAILQ_REMOVE(&daemon->sessions, session, link);
    free(session);
}
