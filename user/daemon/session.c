#include "daemon/session.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

#include "audit/mask.h"
#include "control/fields.h"
#include "daemon/call.h"
#include "daemon/closing.h"
#include "daemon/intake.h"
#include "daemon/job.h"
#include "daemon/peer.h"
#include "daemon/pressure.h"
#include "daemon/record.h"
#include "probe/roster.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    MAX_HELPERS = 256,
    MAX_NOTES = 16,
    LEVELS_PER_FENCE = 3,
};

static void expire(struct session *session)
{
    if (session->phase != SESSION_OPEN) {
        closing_escalate(session);
        return;
    }

    struct breach breach = breach_make(LIMIT_TIMEOUT, BREACH_SESSION, &session->allowance);

    session_stop(session, &breach, NULL);
}

DEFINE_CALLBACK(on_timer, expire)

static int compile_helpers(struct session *session, const cJSON *helpers, struct error *error)
{
    const cJSON *pattern;
    int count = cJSON_GetArraySize(helpers);

    if (count > MAX_HELPERS)
        return error_set(error, -E2BIG, "the policy has %d helpers, and at most %d work", count, MAX_HELPERS);
    session->helpers = memory_new((size_t)count, sizeof(struct regex *));
    cJSON_ArrayForEach(pattern, helpers) {
        if (!cJSON_IsString(pattern))
            return error_set(error, -EINVAL, "a helper is not a string");

        int r = regex_compile(pattern->valuestring, &session->helpers[session->helper_count], error);

        if (r < 0)
            return r;
        session->helper_count++;
    }
    return 0;
}

static cJSON *masked_command(const cJSON *command)
{
    CLEANUP(buffer_release) struct buffer argv = {0};
    const cJSON *argument;

    cJSON_ArrayForEach(argument, command) {
        if (cJSON_IsString(argument))
            buffer_add(&argv, argument->valuestring, strlen(argument->valuestring) + 1);
    }
    return mask_argv_array(argv.data, argv.length);
}

static void identify(struct session *session, const struct session_request *request)
{
    uint64_t random = 0;

    if (getrandom(&random, sizeof(random), 0) < 0)
        random = (uint64_t)clock_wall();
    (void)snprintf(session->id, sizeof(session->id), "%012llx", (unsigned long long)(random >> 16));
    session->uid = request->uid;
    session->name = memory_copy(request->name);
    session->grant = memory_copy(request->grant);
    session->command = masked_command(request->command);
}

static int create_budgets(struct session *session, struct job *outer, struct error *error)
{
    struct probe *probe = session->daemon->probe;
    struct budget_limits limits = allowance_limits(&session->allowance);
    int depth = 1 + LEVELS_PER_FENCE;

    for (const struct job *job = outer; job; job = job->session->outer)
        depth += LEVELS_PER_FENCE;
    if (depth > BUDGET_MAX_DEPTH)
        return error_set(error, -ELOOP, "fences nest at most three deep");
    session->outer = outer;
    if (outer)
        outer->inner_sessions++;
    session->budget =
        budget_new(probe, BUDGET_SESSION, outer ? outer->budget : budget_at(probe, BUDGET_HOST), &limits);
    session->pool =
        session->budget ? budget_new(probe, BUDGET_POOL, session->budget, &budget_no_limits) : NULL;
    if (!session->pool)
        return error_set(error, -ENOSPC,
                         "the probe's tables are full: try again when fewer calls are running");
    session->budget->session.starting = true;
    intake_publish(session);
    return session_require(session, &session->allowance, error);
}

static int prepare(struct session *session, const struct session_request *request, struct error *error)
{
    struct daemon *daemon = session->daemon;
    struct machine machine = machine_read(request->pid);
    struct resources defaults = resources_default_session(&machine);
    int r = compile_helpers(session, request->helpers, error);

    session->observe = request->observe;
    session->allowance =
        allowance_make(&defaults, &request->resources, &(struct resources){0}, request->observe);
    if (r < 0 || daemon->no_probe)
        return r;
    if (!daemon->probe)
        r = daemon_arm(daemon, allowance_value(&session->allowance, RESOURCE_PROCESSES), error);
    if (r == 0)
        r = create_budgets(session, request->outer, error);

    uint64_t timeout = allowance_value(&session->allowance, RESOURCE_TIMEOUT);

    if (r == 0 && timeout != RESOURCE_UNLIMITED)
        evtimer_add(session->timer, CLOCK_DELAY((int64_t)timeout));
    return r;
}

int session_begin(struct daemon *daemon, const struct session_request *request, struct session **opened,
                  struct error *error)
{
    struct session *session = memory_new(1, sizeof(*session));

    session->daemon = daemon;
    session->timer = daemon_timer(daemon, on_timer, session);
    TAILQ_INIT(&session->jobs);
    TAILQ_INIT(&session->in_flight);
    TAILQ_INIT(&session->recent);
    TAILQ_INIT(&session->retiring);
    TAILQ_INIT(&session->unlogged);
    TAILQ_INSERT_TAIL(&daemon->sessions, session, link);
    identify(session, request);

    int r = prepare(session, request, error);

    if (r < 0) {
        session_free(session);
        return r;
    }
    *opened = session;
    return 0;
}

int session_require(struct session *session, const struct allowance *allowance, struct error *error)
{
    if (!session->budget || session->counts_cpu ||
        allowance_value(allowance, RESOURCE_CPU_TIME) == RESOURCE_UNLIMITED)
        return 0;

    int r = probe_count_cpu(session->daemon->probe, true);

    if (r < 0)
        return error_set(error, r, "cannot enforce cpu_time on this kernel: %s", strerror(-r));
    session->counts_cpu = true;
    session->daemon->cpu_sessions++;
    return 0;
}

int session_enrol(struct session *session, int pidfd, struct call *call, struct error *error)
{
    int r = 0;

    if (session->budget)
        r = job_enrol(session, pidfd, call);
    else
        close(pidfd);
    if (r < 0)
        return error_set(error, r, "cannot fence the new process: %s", strerror(-r));
    record_session_start(session);
    audit_flush(session->daemon->audit);
    return 0;
}

void session_note(struct session *session, char *text)
{
    if (!session->notes)
        session->notes = cJSON_CreateArray();
    if (cJSON_GetArraySize(session->notes) == MAX_NOTES)
        cJSON_DeleteItemFromArray(session->notes, 0);
    cJSON_AddItemToArray(session->notes, cJSON_CreateString(text));
    free(text);
}

void session_terminate(struct session *session)
{
    if (session->phase == SESSION_OPEN)
        closing_begin(session);
}

void session_stop(struct session *session, const struct breach *breach, const char *last_command)
{
    bool enforced = allowance_enforces(&session->allowance, breach->resource) || breach->level == BREACH_HOST;

    if (session->phase != SESSION_OPEN)
        return;
    if (!enforced || !session->in_flight_count)
        record_limit(session, NULL, NULL, breach, enforced ? "kill" : "observe");
    if (!enforced)
        return;

    CLEANUP(freep) char *text = breach_stop_text(breach, "the server", last_command);
    struct call *call;

    TAILQ_FOREACH(call, &session->in_flight, link)
        call_stop(call, breach);
    peer_fail(session->peer, text + strlen("forkfence: "));
    session_terminate(session);
}

bool session_knows_all_jobs(const struct session *session)
{
    const struct budget *budget = session->budget;

    return !budget || SHARED_LOAD(budget->session.jobs_begun) == budget->session.jobs_seen;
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
    if (session->phase > SESSION_ENDING && closing_settle(session))
        session_free(session);
}

void session_free(struct session *session)
{
    struct daemon *daemon = session->daemon;

    peer_forget_session(session->peer);
    TAILQ_FOREACH_SAFE(job, &session->jobs, link)
        job_free(job);
    call_free_all(session);
    budget_free(daemon->probe, session->pool);
    budget_free(daemon->probe, session->budget);
    if (session->outer)
        job_release_inner(session->outer);
    if (session->counts_cpu && --daemon->cpu_sessions == 0)
        probe_count_cpu(daemon->probe, false);
    state_forget_session(daemon->state, session->id);
    pressure_release(&session->pressure);
    pressure_release(&session->pool_pressure);
    for (size_t i = 0; i < session->helper_count; i++)
        regex_free(session->helpers[i]);
    event_free(session->timer);
    cJSON_Delete(session->notes);
    cJSON_Delete(session->command);
    free(session->helpers);
    free(session->name);
    free(session->grant);
    untouch(session);
    TAILQ_REMOVE(&daemon->sessions, session, link);
    free(session);
}
