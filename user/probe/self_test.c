#include "probe/self_test.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/proc/pidfd.h"
#include "probe/processes.h"

/* Once told to, forks one child, and exits with 0 if that child never ran. */
static _Noreturn void try_one_fork(int socket)
{
    char go;
    int status;

    if (read(socket, &go, 1) != 1)
        _exit(1);

    pid_t child = fork();

    if (child == 0)
        _exit(0);
    if (child < 0)
        _exit(errno != EAGAIN);
    _exit(waitpid(child, &status, 0) != child || !WIFSIGNALED(status));
}

static int fork_under(struct probe *probe, struct budget *job)
{
    int ends[2];
    int status;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    pid_t pid = fork();

    if (pid == 0) {
        close(ends[0]);
        try_one_fork(ends[1]);
    }

    CLEANUP(closep) int pidfd = pid < 0 ? -errno : pidfd_from_pid(pid);
    int r = pidfd < 0 ? pidfd : processes_enrol(probe, pidfd, job);

    if (r == 0 && send(ends[0], "", 1, MSG_NOSIGNAL) < 0)
        r = -errno;
    close(ends[0]);
    close(ends[1]);
    if (pid > 0 && waitpid(pid, &status, 0) == pid && r == 0)
        return status == 0 && (job->hit & ~REFUSAL_MASK) == 1U << LIMIT_PROCESSES ? 0 : -EOPNOTSUPP;
    return r < 0 ? r : -errno;
}

int self_test_run(struct probe *probe)
{
    struct budget_limits one = budget_no_limits;

    one.max[LIMIT_PROCESSES] = 1;
    one.refuse = true;

    struct budget *job = budget_new(probe, BUDGET_JOB, NULL, &one);
    int r = job ? fork_under(probe, job) : -ENOSPC;

    budget_free(probe, job);
    return r;
}
