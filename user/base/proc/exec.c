#include "base/proc/exec.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static void reset_signals(bool keeps_ignoring)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++) {
        if (!keeps_ignoring || number == SIGPIPE)
            (void)signal(number, SIG_DFL);
    }
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* posix_spawnp() would not do: unlike execvp(), it cannot run a script that has no #! line. */
void exec_command(char *const *command, int stdin_fd, int stdout_fd, bool keeps_ignoring)
{
    reset_signals(keeps_ignoring);
    if ((stdin_fd < 0 || dup2(stdin_fd, STDIN_FILENO) >= 0) &&
        (stdout_fd < 0 || dup2(stdout_fd, STDOUT_FILENO) >= 0))
        execvp(command[0], command);
    if (errno == ENOENT && !strchr(command[0], '/'))
        _exit(log_error(EXIT_NOT_FOUND, "cannot run %s: it is not in PATH; give its full path", command[0]));
    _exit(log_error(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %m", command[0]));
}
