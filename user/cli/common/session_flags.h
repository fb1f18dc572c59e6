/* The command line of the subcommands that open a session. */
#pragma once

#include "cli/common/flags.h"
#include "daemon/conn/options.h"
#include "gate/session/session.h"

struct options {
    struct gate_session_options session;
    struct dashboard_options dashboard;
    const char *tool;
    const char *policy_path;
};

struct options_syntax {
    const char *usage; /* the head of --help */
    bool needs_tool;
    bool takes_pid; /* an optional PID takes the place of the command */
    bool may_lack_command;
    const struct flag *own_flags; /* or NULL */
};

/* Also loads the policy. On false, the command is over, and exits with `status`. */
bool options_parse(struct options *options, const struct options_syntax *syntax, int argc, char **argv,
                   int *status);
/* Says that resource limits are off because of `cause`, and names those that were asked for. */
void options_warn_of_no_limits(const struct gate_session_options *options, const char *cause);
/* Turns off a set of the session's resources that this command cannot enforce, and names those that were
 * asked for. */
void options_set_unenforced(struct gate_session_options *options, uint32_t set, const char *cause);
void options_release(struct options *options);
