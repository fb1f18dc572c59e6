/* The last steps of a child that is to run a user's command. */
#pragma once

#include <stdbool.h>

/* Resets the signals, and execs. With `keeps_ignoring`, signals that are ignored stay so, but for SIGPIPE. A
 * descriptor of -1 leaves this process's own. On failure it says why, and exits as a shell would. */
_Noreturn void exec_command(char *const *command, int stdin_fd, int stdout_fd, bool keeps_ignoring);
