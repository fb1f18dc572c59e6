#include "cli/top/child.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/proc/pidfd.h"
#include "cli/top/top.h"
#include "protocol/address.h"

_Noreturn static void run_child(int socket, int notes)
{
    char address[PATH_MAX] = "";

    /* If the parent has died before this, the read below ends. */
    (void)prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (read(socket, address, sizeof(address) - 1) <= 0)
        _exit(EXIT_SUCCESS);
    _exit(top_run(&(struct query){.socket_path = address}, notes));
}

bool top_child_start(struct top_child *child)
{
    CLEANUP(closep) int notes = top_has_terminal() ? top_open_notes() : -1;
    int pair[2];

    if (notes < 0)
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return log_error(false, "cannot start top: %m");

    CLEANUP(closep) int ours = pair[0];
    CLEANUP(closep) int theirs = pair[1];
    pid_t pid = fork();

    if (pid == 0) {
        close(TAKE_FD(ours));
        run_child(theirs, notes);
    }

    int pidfd = pid < 0 ? -1 : pidfd_from_pid(pid);

    if (pidfd < 0)
        return log_error(false, "cannot start top: %m");
    *child = (struct top_child){true, pidfd, TAKE_FD(ours), TAKE_FD(notes),
                                fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)};
    (void)dup2(child->notes, STDERR_FILENO);
    return true;
}

void top_child_show(struct top_child *child, const struct gate_session *session)
{
    CLEANUP(buffer_release) struct buffer found = {0};
    CLEANUP(freep) char *scope = address_private_prefix(session->options->state_path);
    CLEANUP(freep) char *prefix = memory_format("%s%d-", scope, session->daemon_pid);
    CLEANUP(closep) int socket = TAKE_FD(child->address);

    if (!session->address)
        (void)address_find(prefix, &found);

    const char *address = session->address ?: buffer_text(&found);

    if (*address)
        (void)send(socket, address, strlen(address), MSG_NOSIGNAL);
    else
        log_notice("the daemon does not listen, so top has nothing to ask");
}

void top_child_end(struct top_child *child)
{
    char chunk[BUFSIZ];
    ssize_t length;

    if (!child->started)
        return;
    child->started = false;
    closep(&child->address);
    (void)pidfd_signal(child->pidfd, SIGTERM);
    (void)pidfd_signal(child->pidfd, SIGCONT);
    (void)poll(&(struct pollfd){.fd = child->pidfd, .events = POLLIN}, 1, -1);
    (void)dup2(child->real_stderr, STDERR_FILENO);
    for (off_t at = 0; (length = pread(child->notes, chunk, sizeof(chunk), at)) > 0; at += length)
        (void)fwrite(chunk, 1, (size_t)length, stderr);
    closep(&child->real_stderr);
    closep(&child->notes);
    closep(&child->pidfd);
}
