#include "daemon/agent/naming.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/proc/program.h"
#include "base/text.h"
#include "daemon/agent/launcher_notice.h"
#include "daemon/agent/listed.h"
#include "daemon/agent/trace.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/culprit.h"
#include "probe/listed_programs.h"

enum {
    MOST_UNREAD_BYTES = 16 * EVENT_MAX_ARGV,
    /* A session's patterns may take a twentieth of the daemon's time, and this much more in a burst. */
    MATCHING_SHARE = 20,
    MATCHING_BURST_MS = 250,
};

/* Precedes each argv in `unread_execs`. */
struct unread_exec {
    struct probe_event event;
    size_t length;
};

static void make_agent(struct job *job)
{
    attribution_make_helper(job, limits_unlimited());
    job->budget->job.helper = false;
    SHARED_STORE(job->budget->job.is_server, true);
}

static void make_helper(struct job *job)
{
    attribution_make_helper(job, ceiling_fallback_limits(session_ceiling(job->session), NULL));
}

/* A helper each of whose children is a job, so that those can be charged to an MCP call. */
static void make_server(struct job *job)
{
    make_helper(job);
    SHARED_STORE(job->budget->job.is_server, true);
}

static bool is_announced(const struct call *call)
{
    return call->facts.is_command && call_is_from_hook(call) && !call->has_run;
}

/* Among equal fits the newest wins, because an older one may be a command that the user has declined. */
static struct call *find_announced(const struct session *session, const char *text, const char *name)
{
    struct call *best = NULL;
    struct call *call;
    int best_fit = 1;

    TAILQ_FOREACH(call, &session->in_flight, link) {
        int fit = is_announced(call) ? process_rules_fit(call->command, call->facts.tool, text, name) : 0;

        if (fit >= best_fit) {
            best = call;
            best_fit = fit;
        }
    }
    return best;
}

static void admit(struct command *command, const char *name)
{
    struct job *first = command_first(command);
    struct session *session = first->session;
    const struct agent *agent = agent_of(session);
    /* Serials outlast a daemon, so the call's id stays unique after a restart. */
    struct call_request request = {
        .number = first->serial, .tool = name, .resources = agent->resources, .started = job_born_ms(first)};
    const char *unannounced = agent->message ? agent->message->agent->unannounced : NULL;
    struct call *call = NULL;
    struct error error;

    if (call_admit(session, &request, &call, &error) == 0 && !call_budget(call)) {
        call_withdraw(TAKE(call));
        error_set(&error, 0, "the probe's tables are full");
    }
    if (!call) {
        if (session->phase == SESSION_OPEN)
            session_notice(session, "%s has its limits, but is not logged as a call: %s", name, error.text);
        return;
    }
    command_assign(command, call);
    client_announce_decision(&session->own_client,
                             &(struct call_decision){.number = call->number,
                                                     .tool = name,
                                                     .traceparent = traceparent_text(&command->traceparent)});
    if (session->fenced_as && !agent->noticed[NOTICE_UNANNOUNCED] &&
        ceiling_judges_calls(session_ceiling(session)))
        unannounced = "the ceiling's call rules did not judge it. See `forkfence hook install --system`.";
    if (unannounced)
        agent_notice(session, NOTICE_UNANNOUNCED, "nothing announced %s before it ran, so %s", name,
                     unannounced);
}

/* `announced` is the call that a hook has begun for the command, or NULL. */
static void make_call(struct command *command, struct call *announced, const char *name)
{
    struct job *first = command_first(command);

    command->state = COMMAND_DECIDED;
    agent_of(first->session)->commands_named++;
    if (announced && call_budget(announced)) {
        /* The time in which the agent asked its user for permission is not the command's. */
        announced->facts.started = job_born_ms(first);
        event_release(TAKE(announced->wait_timer));
        command_assign(command, announced);
        trace_log_announced(command, announced);
    } else {
        admit(command, name);
    }
}

/* A script has its interpreter's limits if only the interpreter is listed, and then also its name. */
static const char *call_name(const struct session *session, const struct program *program)
{
    bool by_interpreter = program->interpreter && !listed_find(session, listed_programs_id(program->name)) &&
                          listed_find(session, listed_programs_id(program->interpreter));

    return by_interpreter ? program->interpreter : program->name;
}

static void name_command(struct command *command, const char *text, bool is_wrapped,
                         const struct programs *programs)
{
    struct job *first = command_first(command);
    const struct session *session = first->session;
    const struct program *program = programs_main(programs);

    make_call(command, find_announced(session, text, program->name), call_name(session, program));
    if (!first->call)
        return;
    programs_list_covering(programs, &first->call->programs);
    /* A stop is to quote the command, and not the wrappers around it. */
    if (is_wrapped)
        culprit_rename_all(first, text);
    if (listed_find(session, listed_programs_id(first->call->facts.tool)))
        first->program_name = memory_format("what ran beside %s", first->call->facts.tool);
}

/* A longer script counts only if its own shell is named. */
static bool is_through(const struct agent_rules *rules, const struct programs *programs)
{
    const char *name = (programs_is_simple(programs) ? programs_main(programs) : programs->items)->name;

    for (const char *const *through = rules->through; *through; through++) {
        if (text_equal(*through, name))
            return true;
    }
    return false;
}

/* Whether it is a gate, which has a session of its own, or a hook. */
static bool is_forkfence(const struct session *session, const struct programs *programs)
{
    const char *line = programs_main(programs)->line;

    return programs_is_simple(programs) && !listed_find(session, listed_programs_id("forkfence")) &&
           (text_starts_with(line, "forkfence run ") || text_starts_with(line, "forkfence hook "));
}

/* Whether a launcher has started its own program again, and handed it the terminal. */
static bool is_relaunch(const struct session *session, const struct probe_event *event,
                        const struct programs *programs)
{
    const char *own_name = agent_of(session)->message->agent->program ?: "";

    return programs->count == 1 && text_equal(programs->items[0].name, own_name) &&
           event->output == session->output && !program_is_shell(own_name) &&
           !program_is_interpreter(own_name);
}

static enum process_kind match(struct session *session, bool after_wrapper, const char *argv, size_t length,
                               struct buffer *text)
{
    struct agent *agent = agent_of(session);
    struct process_rules *rules = &agent->processes;
    bool had_rules = rules->count;
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    enum process_kind kind = process_rules_match(rules, after_wrapper, argv, length, text);
    int64_t now = clock_monotonic();

    /* The time at which the session's share will have covered all its matching so far. */
    agent->matching_until_ms =
        MAX(agent->matching_until_ms, now) + (clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * MATCHING_SHARE;
    if (agent->matching_until_ms - now > (int64_t)MATCHING_BURST_MS * MATCHING_SHARE)
        process_rules_release(rules);
    if (had_rules && !rules->count)
        agent_notice(session, NOTICE_SLOW_PROFILE,
                     "the profile's processes take too long to match, and no longer apply: simplify them");
    return kind;
}

/* What a child of the agent is, by its first exec. For a command, this also gives its text and its programs.
 */
static enum process_kind classify(struct session *session, const struct probe_event *event, const char *argv,
                                  size_t length, struct buffer *text, struct programs *programs)
{
    enum process_kind kind = match(session, false, argv, length, text);

    if (kind == PROCESS_COMMAND)
        programs_read_script(buffer_text(text), programs);
    if (kind == PROCESS_COMMAND || kind == PROCESS_WRAPPER || kind == PROCESS_SHELL)
        return kind;
    programs_read_argv(argv, length, programs);
    buffer_add_text(text, programs->items[0].line);
    /* One child of a subshell says nothing of what else that will run, so the job keeps its limits. */
    if (!event->root)
        return kind == PROCESS_UNMATCHED ? PROCESS_COMMAND : PROCESS_INTERNAL;
    if (is_through(agent_of(session)->message->agent, programs))
        return PROCESS_AGENT;
    if (is_forkfence(session, programs))
        return PROCESS_HELPER;
    if (kind != PROCESS_UNMATCHED)
        return kind;
    return is_relaunch(session, event, programs) ? PROCESS_AGENT : PROCESS_COMMAND;
}

/* forkfence's own shell waits for the daemon before it forks. If the daemon did not answer, the command is in
 * the same job, and must not lose its limits. */
static bool is_alone(const struct command *command)
{
    int64_t processes = 0;

    for (size_t i = 0; i < command->count; i++)
        processes += budget_use(command->parts[i].job->budget, METER_PROCESSES);
    return processes <= 1 && command_first(command)->budget->peak[METER_PROCESSES] <= 1;
}

static void settle(struct command *command, enum process_kind kind, uint32_t output)
{
    static void (*const make[])(struct job * job) = {
        [PROCESS_AGENT] = make_agent, [PROCESS_HELPER] = make_helper, [PROCESS_SERVER] = make_server};

    make[kind](command_first(command));
    command_follow_first(command);
    for (size_t i = 0; i < command->count; i++)
        command->parts[i].job->output = output;
}

static void read_exec(struct command *command, const struct probe_event *event, const char *argv,
                      size_t length)
{
    struct session *session = command_first(command)->session;
    CLEANUP(programs_release) struct programs programs = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    enum process_kind kind = PROCESS_WRAPPER;

    if (command->state == COMMAND_NEW) {
        kind = classify(session, event, argv, length, &text, &programs);
    } else if (match(session, true, argv, length, &text) == PROCESS_COMMAND) {
        kind = PROCESS_COMMAND;
        programs_read_script(buffer_text(&text), &programs);
    }
    if (kind == PROCESS_SHELL)
        kind = is_alone(command) ? PROCESS_AGENT : PROCESS_WRAPPER;
    command->state = kind == PROCESS_WRAPPER ? COMMAND_WRAPPED : COMMAND_DECIDED;
    for (size_t i = 0; i < command->count; i++)
        command->parts[i].job->budget->job.decided = true;
    if (kind == PROCESS_COMMAND) {
        launcher_notice_begin(command, event, &programs);
        name_command(command, buffer_text(&text), agent_of(session)->processes.count > 0, &programs);
    } else if (kind == PROCESS_AGENT || kind == PROCESS_HELPER || kind == PROCESS_SERVER) {
        settle(command, kind, event->output);
    }
}

/* A server may be a launcher, of the real server or of the agent itself. Either inherits its output. Any
 * other child that belongs to no call keeps the limits of a command. */
static void read_server_exec(struct job *job, const struct probe_event *event, const char *argv,
                             size_t length)
{
    CLEANUP(programs_release) struct programs programs = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    struct probe_event as_root = *event;

    as_root.root = true;

    enum process_kind kind = classify(job->session, &as_root, argv, length, &text, &programs);

    if (kind == PROCESS_SHELL ? event->root && job->budget->peak[METER_PROCESSES] <= 1
                              : kind == PROCESS_AGENT && event->output == job->output)
        make_agent(job);
    else if (!job->budget->job.is_server && event->root && event->output == job->output)
        make_server(job);
}

static bool is_server_or_its_child(const struct job *job)
{
    if (job->budget->job.helper)
        return job->budget->job.is_server;
    return job->output && job->evidence == EVIDENCE_SERVER && !job->budget->job.is_server;
}

static void keep_unread(struct command *command, const struct probe_event *event, const char *argv,
                        size_t length)
{
    struct unread_exec head = {*event, length};

    if (command->unread_execs.length > MOST_UNREAD_BYTES)
        return;
    buffer_add(&command->unread_execs, &head, sizeof(head));
    buffer_add(&command->unread_execs, argv, length);
}

static void read_command_exec(struct job *job, const struct probe_event *event, const char *argv,
                              size_t length)
{
    struct command *command = command_of(job);
    struct job *first = command_first(command);

    if (command->state == COMMAND_DECIDED) {
        launcher_notice_at_exec(command, event, argv, length);
    } else if (!agent_of(job->session)->message) {
        keep_unread(command, event, argv, length);
    } else if (job->budget->job.helper) {
        /* The policy's `helpers` have matched it. */
        first->budget->job.exempt = job->budget->job.exempt;
        attribution_make_helper(first, job->fallback_limits);
        command_follow_first(command);
    } else {
        read_exec(command, event, argv, length);
    }
}

void naming_at_exec(struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    if (is_server_or_its_child(job)) {
        if (agent_of(job->session)->message)
            read_server_exec(job, event, argv, length);
        return;
    }
    if (!command_of(job))
        return;
    if (!job->live && budget_running(job->budget))
        job_revive(job);
    /* The process may have come from another job, and so belong in another cgroup. */
    if (job->budget->job.part == PART_PROGRAM)
        session_touch(job->session);
    read_command_exec(job, event, argv, length);
}

void naming_catch_up(struct command *command)
{
    CLEANUP(buffer_release) struct buffer execs = command->unread_execs;
    struct job *first = command_first(command);
    struct unread_exec head;

    command->unread_execs = (struct buffer){0};
    for (size_t at = 0; at < execs.length; at += sizeof(head) + head.length) {
        const char *argv = execs.data + at + sizeof(head);

        memcpy(&head, execs.data + at, sizeof(head));
        if (head.event.root)
            attribution_at_exec(first, argv, head.length);
        read_command_exec(first, &head.event, argv, head.length);
    }
    if (first->call && first->last_command && !first->call->last_command)
        first->call->last_command = memory_copy(first->last_command);
    for (size_t i = 0; execs.length && i < command->count; i++)
        review_attributed(command->parts[i].job);
}

void naming_before_stop(struct job *job)
{
    struct command *command = command_of(job);
    struct call *announced = NULL;
    struct call *call;
    size_t count = 0;

    if (!command || command->state != COMMAND_WRAPPED || command_first(command)->call)
        return;
    TAILQ_FOREACH(call, &job->session->in_flight, link) {
        count += is_announced(call);
        announced = is_announced(call) ? call : announced;
    }
    make_call(command, count == 1 ? announced : NULL, job->program_name ?: PROGRAM_UNKNOWN);
}
