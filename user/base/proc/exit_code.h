/* How a shell reports the end of a process. */
#pragma once

#include <sys/wait.h>

/* For a wait() status: the exit code, or 128 plus the signal. */
static inline int exit_code_of(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
