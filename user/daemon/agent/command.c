#include "daemon/agent/command.h"

#include <sys/param.h>

#include "base/clock.h"
#include "daemon/agent/clocks.h"
#include "daemon/agent/listed.h"
#include "daemon/core/attribution.h"
#include "daemon/core/call_limits.h"
#include "daemon/core/timeouts.h"
#include "probe/listed_programs.h"

enum {
    LATE_EXEC_MS = 250,
};

/* Whether the job has not turned out to be the agent's own. */
static bool job_is_command(const struct job *job)
{
    return !job->budget->job.helper && !job->budget->job.is_server;
}

static void add_part(struct command *command, struct job *job)
{
    command->parts = memory_resize(command->parts, command->count + 1, sizeof(*command->parts));
    command->parts[command->count++] = (struct command_part){.job = job};
    FEATURE_DATA(job, agent_feature) = command;
}

static void lift_timeouts(struct limits *limits)
{
    resources_set(&limits->resources, RESOURCE_TIMEOUT, RESOURCE_UNLIMITED);
    resources_set(&limits->resources, RESOURCE_REPLY_TIMEOUT, RESOURCE_UNLIMITED);
}

/* The probe has given the job its limits, and those stand: the policy may have changed since. After a restart
 * the timeouts of programs are not known until the gate is back, so no job has one meanwhile. */
static void read_limits(struct job *job)
{
    const struct budget *budget = job->budget;
    const struct listed *listed =
        budget->job.part == PART_PROGRAM ? listed_find(job->session, budget->job.program) : NULL;

    job->fallback_limits = listed ? listed->limits : listed_command_limits(job->session);
    if (budget->job.part)
        limits_read_probe(&job->fallback_limits, &budget->limits,
                          &budget_disk(job->session->daemon->probe, budget)->limits);
    if (!agent_of(job->session)->message)
        lift_timeouts(&job->fallback_limits);
    if (listed && !job->program_name)
        job->program_name = memory_copy(listed->name);
}

static void begin_command(struct job *job)
{
    struct command *command = memory_new(1, sizeof(*command));

    command->state = job->budget->job.decided ? COMMAND_WRAPPED : COMMAND_NEW;
    add_part(command, job);
    TAILQ_INSERT_TAIL(&agent_of(job->session)->commands, command, link);
}

void command_find(struct job *job)
{
    struct daemon *daemon = job->session->daemon;
    struct budget *budget = job->budget;

    if (budget->job.is_server || budget->job.helper)
        return;
    read_limits(job);
    if (job->is_external)
        return;
    /* What a server starts outside any call may be meant to last as long as the server. */
    if (!budget->job.part && job_is_from_helper(job)) {
        lift_timeouts(&job->fallback_limits);
        job->output = daemon->jobs[budget->job.origin] ? daemon->jobs[budget->job.origin]->output : 0;
        return;
    }
    if (budget->job.part != PART_PROGRAM) {
        begin_command(job);
        return;
    }

    const struct job *first =
        job_get(daemon, budget->job.origin, budget_at(daemon->probe, budget->job.origin)->serial);

    if (first && first->session == job->session && command_of(first))
        add_part(command_of(first), job);
    else
        budget->job.part = PART_COMMAND;
}

static void add_looser_time(struct limits *total, const struct limits *first, const struct limits *program,
                            enum resource resource)
{
    uint64_t *sum = &total->resources.value[resource];

    if (limits_value(program, resource) > limits_value(first, resource) &&
        __builtin_add_overflow(*sum, limits_value(program, resource), sum))
        *sum = RESOURCE_UNLIMITED;
}

/* The call's own limits are the sum of its jobs', under the ceiling for one call. */
static void limit_call(const struct command *command, struct call *call)
{
    const struct limits *first = &command_first(command)->fallback_limits;
    struct resources ceiling = ceiling_loosest_call(session_ceiling(call->session), false);
    struct limits total = *first;

    for (size_t i = 1; i < command->count; i++) {
        const struct limits *program = &command->parts[i].job->fallback_limits;

        limits_add(&total, program, 1);
        add_looser_time(&total, first, program, RESOURCE_TIMEOUT);
        add_looser_time(&total, first, program, RESOURCE_REPLY_TIMEOUT);
        limits_loosen(&total, program);
    }
    /* A daemon that has just restarted may not have found all of the command's jobs yet. */
    if (!agent_of(call->session)->message)
        limits_add(&total, &call->facts.limits, 1);
    if (command->count > 1)
        resources_clamp(&total.resources, &ceiling);
    /* command_return() applies on_return to each job. */
    resources_set(&total.resources, RESOURCE_ON_RETURN, ACTION_KEEP);
    call_set_limits(call, &total);
}

static void warn_of_unenforced(struct job *job)
{
    struct error error;

    if (ASK(job->session->daemon, check_call_limits, job->session, &job->fallback_limits, &error) < 0)
        agent_notice(job->session, NOTICE_UNENFORCED, "%s runs without one of its limits: %s", job_title(job),
                     error.text);
}

static void follow_first(struct job *job, const struct job *first)
{
    listed_programs_forget_job(job->session->daemon->probe, first->serial, job->budget->job.program);
    attribution_make_helper(job, first->fallback_limits);
    job->budget->job.helper = first->budget->job.helper;
    job->budget->job.exempt = first->budget->job.exempt;
    SHARED_STORE(job->budget->job.is_server, first->budget->job.is_server);
}

void command_assign_program(struct job *job)
{
    struct command *command = command_of(job);
    const struct job *first = command_first(command);

    if (!job_is_command(first)) {
        follow_first(job, first);
        return;
    }
    job->budget->job.decided = first->budget->job.decided;
    if (first->call) {
        limit_call(command, first->call);
    } else if (first->timeout && limits_value(&job->fallback_limits, RESOURCE_TIMEOUT) >
                                     limits_value(&first->fallback_limits, RESOURCE_TIMEOUT)) {
        /* With no call there are no clocks, and each job has a timer of its own. */
        evtimer_del(first->timeout);
    }
    job_assign(job, first->call, first->evidence);
    warn_of_unenforced(job);
    clocks_update(command);
}

void command_assign(struct command *command, struct call *call)
{
    limit_call(command, call);
    for (size_t i = 0; i < command->count; i++) {
        job_assign(command->parts[i].job, call, EVIDENCE_MATCH);
        warn_of_unenforced(command->parts[i].job);
    }
    clocks_update(command);
}

void command_follow_first(struct command *command)
{
    command->state = COMMAND_DECIDED;
    for (size_t i = 1; i < command->count; i++)
        follow_first(command->parts[i].job, command_first(command));
}

void command_refresh(struct command *command)
{
    struct job *first = command_first(command);

    if (!job_is_command(first))
        return;
    for (size_t i = 0; i < command->count; i++)
        read_limits(command->parts[i].job);
    /* An older probe marked no job as a command, and an older daemon kept its limits in its call's budget. */
    if (!first->budget->job.part) {
        if (first->call)
            first->fallback_limits = first->call->facts.limits;
        first->budget->job.programs = 0;
        SHARED_STORE(first->budget->job.part, PART_COMMAND);
    }
    if (first->call) {
        command->state = COMMAND_DECIDED;
        command_assign(command, first->call);
        return;
    }
    job_assign(first, NULL, EVIDENCE_SERVER);
    for (size_t i = 1; i < command->count; i++)
        command_assign_program(command->parts[i].job);
}

void command_end_with(const struct job *job)
{
    const struct command *command = command_of(job);

    for (size_t i = 0; !job->call && job_is_command(job) && i < command->count; i++) {
        struct job *other = command->parts[i].job;

        other->stopped |= other != job;
        job_end(other);
    }
}

static void end_unkept_jobs(const struct command *command)
{
    for (size_t i = 0; i < command->count; i++) {
        if (limits_kill(&command->parts[i].job->fallback_limits, RESOURCE_ON_RETURN))
            job_end(command->parts[i].job);
    }
}

DEFINE_CALLBACK(on_return_timer, end_unkept_jobs)

void command_return(struct command *command, bool succeeded)
{
    struct call *call = command_first(command)->call;

    for (size_t i = 0; call && i < command->count; i++)
        review_job(command->parts[i].job);
    /* A review can stop the whole session, which ends every call in flight. */
    if (!call || call->facts.outcome)
        return;
    call_answer(call, succeeded ? "ok" : "error");
    clocks_update(command);
    if (!listed_keeps_any(call->session) ||
        !limits_kill(&command_first(command)->fallback_limits, RESOURCE_ON_RETURN)) {
        end_unkept_jobs(command);
        return;
    }
    /* In `sh -c 'server &'` the shell can exit before its child has exec'd the program that is to be kept. */
    command->return_timer = daemon_timer(call->session->daemon, on_return_timer, command);
    evtimer_add(command->return_timer, CLOCK_DELAY(LATE_EXEC_MS));
}

/* The budgets are read twice, because a process can move from one that is still to be read to one that has
 * been. */
static bool is_over(const struct command *command)
{
    bool over = true;

    for (size_t i = 0; i < 2 * command->count; i++) {
        struct job *job = command->parts[i % command->count].job;

        /* The event of its exec may have been lost. */
        if (!job->live && budget_running(job->budget))
            job_revive(job);
        over &= !job->live;
    }
    return over && session_knows_all_jobs(command_first(command)->session);
}

void command_free(struct command *command)
{
    const struct job *first = command_first(command);
    struct session *session = first->session;

    for (size_t i = 0; i < command->count; i++) {
        struct job *job = command->parts[i].job;

        if (job->budget->job.part == PART_PROGRAM) {
            listed_programs_forget_job(session->daemon->probe, first->serial, job->budget->job.program);
            job->budget->job.part = PART_COMMAND; /* because its `origin` is about to mean nothing */
        }
        FEATURE_DATA(job, agent_feature) = NULL;
    }
    TAILQ_REMOVE(&agent_of(session)->commands, command, link);
    event_release(command->timer);
    event_release(command->return_timer);
    buffer_release(&command->unread_execs);
    free(command->parts);
    free(command);
}

static void end_command(struct command *command)
{
    size_t count = command->count;
    CLEANUP(freep) struct command_part *parts = memory_new(count, sizeof(*parts));

    command_return(command, false); /* in case the event of that exit was lost */
    memcpy(parts, command->parts, count * sizeof(*parts));
    command_free(command);
    for (size_t i = 0; i < count; i++)
        job_retire(parts[i].job);
}

void commands_collect(struct session *session)
{
    TAILQ_FOREACH_SAFE(command, &agent_of(session)->commands, link) {
        if (is_over(command))
            end_command(command);
        else
            clocks_update(command);
    }
}
