/* A session whose server is a whole agent. Each command that the agent starts is a call, whether or not a
 * hook has announced it. docs/internals/agents.md describes how the files of this folder work together. */
#include "daemon/agent/agent.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "daemon/agent/built_in_rules.h"
#include "daemon/agent/listed.h"
#include "daemon/agent/naming.h"
#include "daemon/agent/trace.h"
#include "daemon/conn/saved_resources.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/new_job_target.h"
#include "protocol/fields.h"

// NOLINTNEXTLINE(misc-redundant-expression): two layers define the number
static_assert(CONTROL_HOOK_NUMBERS == CALL_HOOK_NUMBERS, "the gate and the core must agree");

static void tell(const struct session *session, const struct call *call, const char *text)
{
    if (session_gate(session))
        SEND(session_gate(session), OP_NOTE, .note = {call ? call->number : 0, text});
    else
        notes_add(&agent_of(session)->untold, text);
}

void agent_notice(const struct session *session, enum agent_notice notice, const char *format, ...)
{
    struct error cause;
    va_list arguments;

    if (agent_of(session)->noticed[notice] || (!session_gate(session) && !session->fenced_as))
        return;
    agent_of(session)->noticed[notice] = true;
    va_start(arguments, format);
    (void)vsnprintf(cause.text, sizeof(cause.text), format, arguments);
    va_end(arguments);
    if (session->fenced_as) {
        session_notice(session, "%s", cause.text);
        return;
    }

    CLEANUP(freep) char *text = memory_format("forkfence: %s", cause.text);

    SEND(session_gate(session), OP_NOTE, .note = {CONTROL_NOTE_FOR_PERSON, text});
}

static bool defers_limits(const struct session *session, const struct limits *limits)
{
    const struct ceiling *ceiling = session_ceiling(session);
    const struct agent *agent = agent_of(session);

    if (limits_value(limits, RESOURCE_ON_LIMIT) == ACTION_REFUSE)
        return false;
    if (ceiling_has_helpers(ceiling))
        return true;
    if (ceiling_call(ceiling, NULL).given & ~(1U << RESOURCE_ON_SESSION_END))
        return false;
    /* A profile's own programs are no reason to, because that would put off the limits of every command. */
    return session->helpers.count ||
           (!agent->processes.count && agent->message && *agent->message->agent->through);
}

/* Only a server that is older than an MCP call can be serving that call. */
static bool may_serve_call(const struct job *job)
{
    const struct budget *origin = budget_at(job->session->daemon->probe, job->budget->job.origin);

    if (!job_is_from_helper(job))
        return false;
    SESSION_FOREACH_CALL(call, job->session) {
        if (!call->facts.is_command && call->facts.started >= (int64_t)(origin->job.born / 1000000))
            return true;
    }
    return false;
}

static bool job_forked(struct job *job)
{
    job->turn.learned = true; /* nothing is paced */
    if (!command_of(job) || job == command_first(command_of(job)))
        return false;
    command_assign_program(job);
    return true;
}

/* The exit of its first process is a command's reply. */
static void job_exit(struct job *job, bool succeeded)
{
    if (command_of(job))
        command_return(command_of(job), succeeded);
}

static void job_stopping(struct job *job)
{
    if (!command_of(job))
        return;
    naming_before_stop(job);
    command_end_with(job);
}

/* A hook says that the agent has the call's result, or the gate has given the call up. */
static bool call_replied(struct call *call, const char *outcome)
{
    bool is_given_up = text_equal(outcome, "unanswered") || text_equal(outcome, "cancelled");

    if (call->facts.outcome || (call->facts.is_command && call->has_run))
        return true;
    if (is_given_up) {
        call_abandon(call);
        return true;
    }
    /* The result of a background command can come before the command has got through its wrappers. */
    if (call->facts.is_command)
        call_expect_no_answer(call);
    return call->facts.is_command;
}

static const struct session_ops agent_ops = {
    .jobs_are_calls = true,
    .new_job_limits = listed_command_limits,
    .defers_limits = defers_limits,
    .tell = tell,
    .may_serve_call = may_serve_call,
    .job_forked = job_forked,

    .job_exec = naming_at_exec,
    .job_exit = job_exit,
    .job_stopping = job_stopping,
    .call_replied = call_replied,
};

static struct agent *make_agent_session(struct session *session)
{
    struct agent *agent = FEATURE_DATA(session, agent_feature) = memory_new(1, sizeof(*agent));

    TAILQ_INIT(&agent->commands);
    session_set_kind(session, &agent_ops);
    SHARED_STORE(session->budget->session.traits, SESSION_IS_AGENT);
    return agent;
}

static int keep_rules(struct agent *agent, const struct agent_rules *rules, struct error *error)
{
    struct process_rules processes = {0};
    int r = 0;

    for (size_t i = 0; i < rules->processes.count && r == 0; i++)
        r = process_rules_add(&processes, rules->processes.items[i].kind, rules->processes.items[i].pattern,
                              rules->processes.items[i].after_wrapper, error);
    process_rules_release(r < 0 ? &processes : &agent->processes);
    if (r < 0)
        return r;
    control_message_free(agent->message);
    agent->message = control_message_copy(&(struct control_message){.op = OP_AGENT, .agent = rules});
    agent->resources = rules->resources;
    agent->processes = processes;
    return 0;
}

static void send_untold(struct session *session)
{
    struct agent *agent = agent_of(session);

    if (!agent || !session_gate(session))
        return;
    for (size_t i = 0; i < agent->untold.count; i++)
        SEND(session_gate(session), OP_NOTE, .note.text = agent->untold.texts[i]);
    notes_release(&agent->untold);
}

/* Makes up for the time in which the gate was away from a new daemon. */
static void catch_up(struct session *session)
{
    struct agent *agent = agent_of(session);
    struct command *command;

    send_untold(session);
    TAILQ_FOREACH(command, &agent->commands, link) {
        command_refresh(command);
        naming_catch_up(command);
    }
}

/* A failure keeps an agent from starting. One that is already at work goes on, and its user is told. */
static int publish_programs(struct session *session, struct error *error)
{
    int r = listed_publish(session, error);

    if (r == 0 || (!session->started && !session->fenced_as))
        return r;
    session_notice(session,
                   "some programs have the limits of the rest of their command, and not their own: %s",
                   error->text);
    return 0;
}

/* `rules` may be NULL, which changes nothing. They come again when the policy is reloaded. */
static int take_rules(struct session *session, const struct agent_rules *rules, struct error *error)
{
    struct agent *agent = agent_of(session);

    if (!rules)
        return 0;
    if (!session->budget || (!agent && (!session_is_gated(session) || !TAILQ_EMPTY(&session->jobs))))
        return error_set(error, -EPROTO, "an agent needs the probe, and its rules before it starts");
    agent = agent ?: make_agent_session(session);

    bool was_away = !agent->message;
    int r = keep_rules(agent, rules, error) ?: publish_programs(session, error);
    struct limits limits = listed_command_limits(session);

    if (r < 0)
        return r;
    session_set_profile(session, rules->profile ?: "default");
    new_job_target_publish(session);
    session_end_startup(session);
    if (was_away)
        catch_up(session);
    if (session->started)
        (void)session_save(session);
    return session_require(session, &limits, error);
}

static int on_agent(const struct control_request *request, struct error *error)
{
    return take_rules(request->session, request->message->agent, error);
}

static int on_gate_resumed(struct session *session, const struct resume_message *resume, struct error *error)
{
    return agent_of(session) ? take_rules(session, resume->agent, error) : 0;
}

/* No gate has started this agent, so the daemon takes its rules from the built-in profile, if it has one. */
static void take_built_in_rules(struct session *session)
{
    struct built_in_rules built_in = {0};
    struct error error;

    if (session->fenced_as != FENCED_AS_AGENT)
        return;
    built_in_rules_find(session->name, &built_in);
    if (take_rules(session, &built_in.rules, &error) < 0)
        session_notice(session, "%s", error.text);
    built_in_rules_release(&built_in);
}

static void on_session_adopted(struct session *session)
{
    if (!agent_of(session) || !agent_of(session)->message)
        take_built_in_rules(session);
}

static void on_ceiling_changed(struct session *session)
{
    struct error error;

    if (agent_of(session) && agent_of(session)->message)
        (void)publish_programs(session, &error);
}

static void save_session(const struct session *session, cJSON *record)
{
    if (agent_of(session))
        fields_add(record, "agent", resources_to_json(&agent_of(session)->resources));
}

static void load_session(struct session *session, const cJSON *record)
{
    if (fields_get(record, "agent") && session_is_gated(session))
        saved_resources_read(record, "agent", &make_agent_session(session)->resources);
}

static void on_job_found(struct job *job)
{
    if (agent_of(job->session))
        command_find(job);
}

/* The daemon's own measurements of memory mark the job's budget, and the log has the call's. */
static void on_job_idle(struct job *job)
{
    if (command_of(job) && job->call)
        job->call->budget->peak[METER_MEMORY] =
            MAX(job->call->budget->peak[METER_MEMORY], job->budget->peak[METER_MEMORY]);
}

static bool keeps_idle_job(struct job *job)
{
    return command_of(job);
}

static void on_call_ended(const struct call *call)
{
    const struct session *session = call->session;

    if (agent_of(session) && call->wait_timer && !call->has_run && session->phase == SESSION_OPEN)
        agent_notice(session, NOTICE_UNSEEN,
                     "the agent says that it ran %s, but no such command became a call. Either the agent's "
                     "profile does not fit it, or its commands run outside the fence, with no limits",
                     call->facts.tool);
}

static void on_session_settled(struct session *session)
{
    if (agent_of(session))
        commands_collect(session);
}

static void on_session_freeing(struct session *session)
{
    struct agent *agent = agent_of(session);

    if (!agent)
        return;
    TAILQ_FOREACH_SAFE(command, &agent->commands, link)
        command_free(command);
    listed_release(session);
    process_rules_release(&agent->processes);
    notes_release(&agent->untold);
    control_message_free(agent->message);
    free(TAKE(FEATURE_DATA(session, agent_feature)));
}

struct feature agent_feature = {
    .events.session_made_by_rule = take_built_in_rules,
    .events.ceiling_changed = on_ceiling_changed,
    .events.session_settled = on_session_settled,
    .events.session_freeing = on_session_freeing,
    .events.call_ended = on_call_ended,
    .events.job_found = on_job_found,
    .events.job_entered = trace_read_environment,
    .events.job_idle = on_job_idle,
    .events.keeps_idle_job = keeps_idle_job,
    .requests[OP_AGENT] = on_agent,
    .gate_resumed = on_gate_resumed,
    .rule_gate_joining = send_untold,
    .save_session = save_session,
    .load_session = load_session,
    .session_adopted = on_session_adopted,
};
