#include "daemon/agent/clocks.h"

#include <sys/param.h>

#include "base/clock.h"

static const enum resource resource_of[COMMAND_CLOCKS] = {RESOURCE_TIMEOUT, RESOURCE_REPLY_TIMEOUT};

static uint64_t timeout_of(const struct command *command, size_t part, int clock)
{
    return limits_value(&command->parts[part].job->fallback_limits, resource_of[clock]);
}

static bool is_running(const struct command *command, size_t part, int clock)
{
    uint64_t rest = timeout_of(command, 0, clock);
    bool has_longer = false;

    if (resource_of[clock] == RESOURCE_REPLY_TIMEOUT && command_first(command)->call->facts.outcome)
        return false;
    /* A program with the command's own timeout has no clock, because it may be a step of one with a longer.
     */
    if (part)
        return command->parts[part].was_live && timeout_of(command, part, clock) != rest;
    for (size_t i = 1; i < command->count; i++) {
        if (timeout_of(command, i, clock) > rest && command->parts[i].was_live)
            return false;
        has_longer |= timeout_of(command, i, clock) > rest;
    }
    /* With no longer timeout in the command, the call's own timer is this clock. */
    return has_longer;
}

static int64_t first_program_ms(const struct command *command)
{
    int64_t earliest = INT64_MAX;

    for (size_t i = 1; i < command->count; i++)
        earliest = MIN(earliest, job_born_ms(command->parts[i].job));
    return earliest;
}

static void read_clocks(struct command *command)
{
    int64_t now = clock_monotonic();
    bool is_first = !command->clocks_read_ms;
    int64_t paused_ms = call_paused_ms(command_first(command)->call);
    int64_t passed = MAX(now - command->clocks_read_ms - (paused_ms - command->paused_ms), 0);

    for (int clock = 0; clock < COMMAND_CLOCKS; clock++) {
        uint64_t rest = timeout_of(command, 0, clock);
        bool paused = false;

        for (size_t i = 1; i < command->count; i++) {
            command->parts[i].used_ms[clock] += is_running(command, i, clock) ? passed : 0;
            paused |= command->parts[i].was_live && timeout_of(command, i, clock) > rest;
        }
        if (is_first)
            command->parts[0].used_ms[clock] =
                MAX(first_program_ms(command) - job_born_ms(command_first(command)) - paused_ms, 0);
        else if (!paused)
            command->parts[0].used_ms[clock] += passed;
    }
    for (size_t i = 0; i < command->count; i++)
        command->parts[i].was_live = command->parts[i].job->live;
    command->clocks_read_ms = now;
    command->paused_ms = paused_ms;
}

/* How long it has left, or INT64_MAX if it is not counting down. */
static int64_t time_left(const struct command *command, size_t part, int clock)
{
    uint64_t timeout = timeout_of(command, part, clock);

    if (timeout == RESOURCE_UNLIMITED || command->parts[part].reported[clock] ||
        !is_running(command, part, clock))
        return INT64_MAX;
    return (int64_t)timeout - command->parts[part].used_ms[clock];
}

static void expire(struct command *command, size_t part, int clock)
{
    struct job *job = command->parts[part].job;
    struct breach breach = {LIMIT_TIMEOUT, BREACH_CALL, resource_of[clock],
                            .max = timeout_of(command, part, clock)};

    command->parts[part].reported[clock] = true;
    if (limits_enforce(&job->fallback_limits, breach.resource))
        job_stop(job, &breach);
    else
        session_report_limit(job->session, job->call, job, &breach, LIMIT_ACTION_OBSERVE);
}

static void check(struct command *command)
{
    read_clocks(command);
    for (size_t i = 0; i < command->count && command_first(command)->call->live_jobs; i++) {
        for (int clock = 0; clock < COMMAND_CLOCKS; clock++) {
            if (time_left(command, i, clock) <= 0)
                expire(command, i, clock);
        }
    }
    clocks_update(command);
}

DEFINE_CALLBACK(on_timer, check)

void clocks_update(struct command *command)
{
    const struct job *first = command_first(command);
    int64_t next = INT64_MAX;

    if (command->count == 1 || !first->call || !agent_of(first->session)->message)
        return;
    read_clocks(command);
    for (size_t i = 0; i < command->count && first->call->live_jobs; i++) {
        for (int clock = 0; clock < COMMAND_CLOCKS; clock++)
            next = MIN(next, time_left(command, i, clock));
    }
    if (!command->timer)
        command->timer = daemon_timer(first->session->daemon, on_timer, command);
    daemon_set_deadline(command->timer, command->clocks_read_ms,
                        next == INT64_MAX ? RESOURCE_UNLIMITED : (uint64_t)MAX(next, 0));
}
