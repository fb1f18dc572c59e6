/* A command: a job that the agent has forked, with the jobs of the listed programs that it runs
 * (bpf/program.h). Each of those jobs has limits of its own, and all of them are kept until none has a
 * process. */
#pragma once

#include "daemon/agent/agent.h"
#include "mcp/traceparent.h"

enum command_state {
    COMMAND_NEW,     /* nothing of it has exec'd */
    COMMAND_WRAPPED, /* only the agent's wrappers have, so it has no name yet */
    COMMAND_DECIDED, /* it is a call, or will never be one */
};

/* The two limits on time: `timeout` and `reply_timeout`. */
enum {
    COMMAND_CLOCKS = 2,
};

struct command_part {
    struct job *job;
    int64_t used_ms[COMMAND_CLOCKS];
    bool was_live; /* when the clocks were last read */
    bool reported[COMMAND_CLOCKS];
};

struct command {
    TAILQ_ENTRY(command) link;
    enum command_state state;
    struct command_part *parts; /* the first is the command's first job */
    size_t count;
    struct buffer unread_execs;     /* while the agent's rules are not known; see naming.c */
    struct traceparent traceparent; /* see trace.h */

    struct event *return_timer; /* see command_return() */

    /* See clocks.h. */
    struct event *timer;
    int64_t clocks_read_ms;
    int64_t paused_ms; /* how long its call had been paused by then */

    /* See launcher_notice.h. */
    bool may_be_agent;
    bool is_lasting_shell;
    unsigned commands_run;
};

static inline struct command *command_of(const struct job *job)
{
    return FEATURE_DATA(job, agent_feature);
}

static inline struct job *command_first(const struct command *command)
{
    return command->parts[0].job;
}

/* Makes a job that has just become known part of its command, if it has one. */
void command_find(struct job *job);
/* Charges a job of a listed program to what the command's first job is charged to. */
void command_assign_program(struct job *job);
/* Charges the whole command to the call. */
void command_assign(struct command *command, struct call *call);
/* The first job has turned out to be the agent or a helper, and not a command. This makes the other jobs the
 * same. */
void command_follow_first(struct command *command);
/* Gives the jobs of listed programs their names and limits, once an adopted agent's rules are known. */
void command_refresh(struct command *command);

/* A limit ends this job of a command. If that has no call to do so, this ends its other jobs. */
void command_end_with(const struct job *job);
/* Its first process has exited. */
void command_return(struct command *command, bool succeeded);
/* Ends each command that has no process left, and retires its jobs. */
void commands_collect(struct session *session);
/* Its jobs stay, and are part of no command. */
void command_free(struct command *command);
