#include "daemon/agent/agent.h"

#include <errno.h>

#include "base/proc/program.h"
#include "base/text.h"
#include "daemon/conn/connection.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/new_job_target.h"
#include "daemon/report/audit_events.h"
#include "daemon/restart/save.h"
#include "protocol/fields.h"

void agent_free(struct agent *agent)
{
    if (!agent)
        return;
    table_release(&agent->programs, free);
    cJSON_Delete(agent->rules);
    free(agent);
}

DEFINE_CLEANUP(struct agent *, agent_free)

void agent_tell(const struct session *session, const char *text)
{
    if (!session->connection)
        return;

    cJSON *message = fields_new("note");

    fields_add_text(message, "text", text);
    channel_send(session->connection->channel, message);
}

struct limits agent_limits(const struct session *session)
{
    struct resources defaults = resources_default_call();
    struct resources ceiling = ceiling_loosest_call(session_ceiling(session));

    return limits_make(&defaults, &session->agent->loosest, &ceiling, session->observe);
}

bool agent_may_wait(const struct session *session, const struct limits *limits)
{
    const struct ceiling *ceiling = session_ceiling(session);

    if (limits_value(limits, RESOURCE_ON_LIMIT) == ACTION_REFUSE)
        return false;
    if (ceiling_has_helpers(ceiling))
        return true;
    if (ceiling_call(ceiling, NULL).given & ~(1U << RESOURCE_ON_SESSION_END))
        return false;
    return session->helpers.count || cJSON_GetArraySize(fields_get(session->agent->rules, "through"));
}

/* A resource that either leaves to the default is as loose as that. */
static void loosen(struct resources *total, const struct resources *other)
{
    struct resources own = resources_default_call();
    struct resources theirs = own;

    resources_overlay(&own, total);
    resources_overlay(&theirs, other);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (theirs.value[resource] > own.value[resource])
            resources_set(total, resource, theirs.value[resource]);
    }
}

static const struct resources *listed(const struct agent *agent, const char *name)
{
    return name ? table_get(&agent->programs, name, strlen(name)) : NULL;
}

static void loosen_by_mentions(const struct agent *agent, const char *argv, size_t length,
                               struct resources *resources)
{
    for (size_t start = 0, end = 0; start < length; start = ++end) {
        while (end < length && program_is_name_byte(argv[end]))
            end++;

        const struct resources *mentioned = table_get(&agent->programs, argv + start, end - start);

        if (mentioned)
            loosen(resources, mentioned);
    }
}

static void begin_call(struct job *job, const char *tool, const struct resources *resources)
{
    /* Serials outlast a daemon, so the call's id stays unique after a restart. */
    struct call_request request = {.number = job->serial,
                                   .tool = tool,
                                   .resources = *resources,
                                   .started = (int64_t)(job->budget->job.born / 1000000)};
    struct session *session = job->session;
    struct call *call = NULL;
    struct error error;

    if (call_admit(session, &request, &call, &error) == 0)
        job_assign(job, call, EVIDENCE_MATCH);
    if (job->call) {
        record_call_start(session, call->number, NULL, tool, NULL);
        return;
    }
    if (call)
        call_withdraw(call);
    if (session->phase == SESSION_OPEN)
        connection_send_notice(session->connection,
                               "%s keeps the loosest limits of the policy, and not its own: %s", tool,
                               call ? "the probe's tables are full" : error.text);
}

static bool is_part_of_agent(const struct agent *agent, const char *name)
{
    const cJSON *through = fields_get(agent->rules, "through");
    const cJSON *item;

    cJSON_ArrayForEach(item, through) {
        if (text_equal(cJSON_GetStringValue(item) ?: "", name))
            return true;
    }
    return false;
}

static void name_command(struct job *job, const char *argv, size_t length)
{
    const struct agent *agent = job->session->agent;
    CLEANUP(program_release) struct program program = {0};

    program_read(argv, length, &program);

    const char *tool = !listed(agent, program.name) && listed(agent, program.interpreter)
                           ? program.interpreter
                           : program.name;
    struct resources resources = *(listed(agent, tool) ?: &agent->other);

    /* What is cut off may be anything. */
    if (length >= EVENT_MAX_ARGV)
        resources = agent->loosest;
    else if (program.opaque)
        loosen_by_mentions(agent, argv, length, &resources);
    if (is_part_of_agent(agent, program.name)) {
        attribution_make_helper(job, limits_unlimited());
        job->budget->job.helper = false;
        SHARED_STORE(job->budget->job.is_server, true);
    } else if (program.is_gate && !listed(agent, tool)) {
        attribution_make_helper(job, ceiling_fallback_limits(session_ceiling(job->session), NULL));
    } else {
        begin_call(job, tool, &resources);
    }
}

/* A fork of the agent that runs programs as its children, and may go on to run any. */
static void name_subshell(struct job *job)
{
    const struct agent *agent = job->session->agent;
    const char *tool = fields_text(agent->rules, "program") ?: "unnamed";

    begin_call(job, tool, listed(agent, tool) ?: &agent->loosest);
}

void agent_at_exec(struct job *job, bool root, const char *argv, size_t length)
{
    if (job->budget->job.decided || job->budget->job.is_server)
        return;
    if (!job->session->agent->rules) {
        if (root && !job->unnamed.length)
            buffer_add(&job->unnamed, argv, length);
        return;
    }
    job->budget->job.decided = true;
    job->turn.learned = true; /* nothing is paced */
    if (root)
        name_command(job, argv, length);
    else
        name_subshell(job);
}

void agent_at_exit(struct job *job, bool succeeded)
{
    struct call *call = job->call;

    if (!call || call->outcome || call->number != job->serial)
        return;
    review_job(job);
    call_answer(call, succeeded ? "ok" : "error");
}

static int read_rules(const cJSON *rules, struct agent *agent, struct error *error)
{
    const cJSON *programs = fields_get(rules, "programs");
    const cJSON *program;
    int r = resources_from_json(fields_get(rules, "resources"), &agent->other, error);

    agent->loosest = agent->other;
    agent->rules = cJSON_Duplicate(rules, true);
    cJSON_ArrayForEach(program, programs) {
        if (r < 0 || !program->string)
            return r ?: error_set(error, -EPROTO, "an agent's programs are an object");

        struct resources *resources = memory_new(1, sizeof(*resources));

        free(table_put(&agent->programs, program->string, strlen(program->string), resources));
        r = resources_from_json(program, resources, error);
        loosen(&agent->loosest, resources);
    }
    return r;
}

/* The commands that began while the gate was away from a new daemon. */
static void name_backlog(struct session *session)
{
    struct job *job;

    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live && job->unnamed.length) {
            attribution_at_exec(job, job->unnamed.data, job->unnamed.length);
            agent_at_exec(job, true, job->unnamed.data, job->unnamed.length);
            if (job->call && job->last_command && !job->call->last_command)
                job->call->last_command = memory_copy(job->last_command);
            review_attributed(job);
        }
        buffer_release(&job->unnamed);
    }
}

int agent_on_rules(struct connection *connection, const cJSON *message, struct error *error)
{
    struct session *session = connection->session;
    const cJSON *rules = fields_get(message, "agent");

    if (!rules)
        return 0;
    if (!session->budget || (session->agent ? session->agent->rules != NULL : !TAILQ_EMPTY(&session->jobs)))
        return error_set(error, -EPROTO, "an agent needs the probe, and its rules once, before it starts");

    CLEANUP(agent_freep) struct agent *agent = memory_new(1, sizeof(*agent));
    int r = read_rules(rules, agent, error);

    if (r < 0)
        return r;
    agent_free(session->agent);
    session->agent = TAKE(agent);
    new_job_target_publish(session);
    SHARED_STORE(session->budget->session.starting, false);
    name_backlog(session);

    struct limits limits = agent_limits(session);

    return session_require(session, &limits, error);
}
