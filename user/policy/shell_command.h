/* A command of an agent's shell, judged as one call of each program that it is seen to run. */
#pragma once

#include "base/proc/program.h"
#include "policy/policy.h"

struct shell_command {
    char *script;
    struct programs programs;
    char *agent_tool; /* the agent's own name for its shell tool, which a policy may list too */
};

struct shell_command *shell_command_new(const char *script, const char *agent_tool);
void shell_command_free(struct shell_command *command);

/* Appends the arguments by which a policy judges a command line. */
void shell_command_add_arguments(struct buffer *out, const char *line);

/* As policy_decide(). A denial of any program denies the command, a hold of any holds it, and it counts once
 * in each counter of each. */
void shell_command_decide(const struct policy *policy, const struct shell_command *command,
                          struct verdict *verdict);
/* Ends the reason of a denial. If the command has several parts, this says that none of them ran. */
void shell_command_end_reason(const struct shell_command *command, struct buffer *reason);
