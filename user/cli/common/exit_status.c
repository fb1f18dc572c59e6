#include "cli/common/exit_status.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/proc/exit_code.h"

int exit_status_pass_on(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t set;

        /* A core dump of the gate could replace the command's. */
        prctl(PR_SET_DUMPABLE, 0);
        (void)signal(WTERMSIG(status), SIG_DFL);
        sigemptyset(&set);
        sigaddset(&set, WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &set, NULL);
        (void)raise(WTERMSIG(status));
    }
    return exit_code_of(status);
}
